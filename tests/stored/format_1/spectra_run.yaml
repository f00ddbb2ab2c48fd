theory:
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.CrossSpectra:
    simulation: {instrument: so_sat_goal, hits: so_sat, frame: C, sky: gaussian, r: 0.05, seed: 1, sky_lmax: 128, splits: 2}
    lensing: gaussian
    spectra: {bin_width: 15, n_bins: 4}
    moments: false
params:
  r: {prior: {min: -0.2, max: 0.2}}

# The sky of so_r.yaml, with a lensing template from the large-aperture telescope and mass tracers
# as a seventh channel. As in Hertig et al. 2024, A_lens is fixed.
#     cobaya-run yaml/so_delensed.yaml
#     bilc plot chains/so_delensed
theory:
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.CrossSpectra:
    simulation:
      instrument: so_sat_goal
      hits: so_sat          # an analytic footprint; or a FITS hit map
      frame: equatorial
      sky: gaussian         # or embedded, d0s0, d1s1, dmsm
      r: 0.01
      seed: 1
      nside: 512
      sky_lmax: 512
      splits: 4
    delensing:
      instrument: so_lat_goal
params:
  r: {prior: {min: -0.1, max: 0.1}, latex: r}
  A_lens: 1
  A_dust: {prior: {min: 0, max: 80}}
  alpha_dust: {prior: {min: -0.5, max: 0.5}}
  A_sync: {prior: {min: 0, max: 4}}
  alpha_sync: {prior: {min: -2, max: 0}}
sampler:   # mcmc works too, and takes longer
  cobaya_plugins.ImportanceSampler:
output: chains/so_delensed

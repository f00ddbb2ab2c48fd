# Simulates the Simons Observatory's small-aperture telescopes, estimates purified cross-spectra
# and samples r with the foregrounds. Priors follow Wolz et al. 2024.
#     cobaya-run yaml/so_r.yaml
#     bilc plot chains/so_r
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
params:
  r: {prior: {min: -0.1, max: 0.1}, latex: r}
  A_lens: {prior: {min: 0, max: 2}, latex: 'A_\mathrm{lens}'}
  A_dust: {prior: {min: 0, max: 80}}
  alpha_dust: {prior: {min: -0.5, max: 0.5}}
  A_sync: {prior: {min: 0, max: 4}}
  alpha_sync: {prior: {min: -2, max: 0}}
sampler:   # mcmc works too, and takes longer
  cobaya_plugins.ImportanceSampler:
output: chains/so_r

# Simulates the Simons Observatory's patch, with its 1/f noise, and cleans it blindly.
#     cobaya-run yaml/so_blind.yaml
#     bilc plot chains/so_blind
theory:
  cobaya_plugins.BayesianILC:
    simulation:
      instrument: so_sat_goal
      hits: so_sat            # an analytic footprint; or a FITS hit map
      frame: equatorial
      sky: embedded_varying   # or d1s1, dmsm, which need PySM's templates
      r: 0.01
      seed: 1
      nside: 256
      sky_lmax: 384
    lmax: 250
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.BlackwellRao:
params:
  r:
    prior: {min: 0, max: 0.5}
    ref: {dist: norm, loc: 0.01, scale: 0.002}
    proposal: 0.002
    latex: r
  A_lens: 1
sampler:
  mcmc:
    Rminus1_stop: 0.002
    Rminus1_cl_stop: 0.1
    burn_in: 100
    learn_every: 200d
    max_tries: 10000
output: chains/so_blind

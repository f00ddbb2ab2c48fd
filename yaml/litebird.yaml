# Simulates LiteBIRD's 15 bands, masks the Galaxy, and cleans them blindly up to l = 200.
#     cobaya-run yaml/litebird.yaml
#     bilc plot chains/litebird
theory:
  cobaya_plugins.BayesianILC:
    simulation:
      instrument: litebird
      sky: embedded_varying   # or d1s1, d2s2, dmsm, which need PySM's templates
      r: 0.004
      seed: 1
      nside: 128
      sky_lmax: 256
    galactic_mask: 0.6        # the share of the sky that is kept
    lmax: 200
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.BlackwellRao:
params:
  r:
    prior: {min: 0, max: 0.5}
    ref: {dist: norm, loc: 0.004, scale: 0.0005}
    proposal: 0.001
    latex: r
  A_lens: 1
sampler:
  mcmc:
    Rminus1_stop: 0.002
    Rminus1_cl_stop: 0.1
    burn_in: 100
    learn_every: 200d
    max_tries: 10000
output: chains/litebird

# Simulates the six PICO bands of Yadav & Saha 2020, cleans them, and samples r and A_lens.
#     cobaya-run yaml/bilc_r.yaml
#     bilc plot chains/bilc_r
theory:
  cobaya_plugins.BayesianILC:
    # For your own maps, replace this block with `observation: my_maps.yaml`.
    simulation:
      instrument: pico6     # or pico21, litebird, or your own table
      sky: embedded         # uniform SEDs; or embedded_varying, [d1, s1], dmsm
      r: 0.01
      seed: 1
      nside: 16
      smoothed_to_arcmin: 540
    lmax: 32
    method: bayesian
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.BlackwellRao:
params:
  r:
    prior: {min: 0, max: 0.5}
    ref: {dist: norm, loc: 0.01, scale: 0.002}
    proposal: 0.002
    latex: r
  A_lens:
    prior: {min: 0, max: 2}   # even about 1; a lopsided range pulls a large r down
    ref: {dist: norm, loc: 1, scale: 0.1}
    proposal: 0.1
    latex: A_\mathrm{lens}
sampler:
  mcmc:
    Rminus1_stop: 0.002
    Rminus1_cl_stop: 0.1
    burn_in: 100
    learn_every: 200d
    max_tries: 10000
output: chains/bilc_r

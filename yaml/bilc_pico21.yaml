# All 21 PICO bands, each with its own beam, on a Galaxy whose SEDs vary over the sky.
#     cobaya-run yaml/bilc_pico21.yaml
theory:
  cobaya_plugins.BayesianILC:
    simulation:
      instrument: pico21
      sky: embedded_varying
      r: 0.001
      seed: 1
      nside: 32
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.BlackwellRao:
params:
  r:
    prior: {min: 0, max: 0.5}
    ref: {dist: norm, loc: 0.001, scale: 0.0002}
    proposal: 0.0004
    latex: r
  A_lens:
    prior: {min: 0, max: 3}
    ref: {dist: norm, loc: 1, scale: 0.05}
    proposal: 0.05
    latex: A_\mathrm{lens}
sampler:
  mcmc:
    Rminus1_stop: 0.002
    Rminus1_cl_stop: 0.1
    burn_in: 100
    learn_every: 200d
    max_tries: 10000
output: chains/bilc_pico21

# Both routes in one run, on disjoint multipoles: a satellite to l = 31, and the ground from 32.
#     cobaya-run yaml/joint.yaml
theory:
  cobaya_plugins.BayesianILC:
    simulation: {instrument: litebird, sky: embedded_varying, r: 0.01, seed: 1, nside: 32}
    lmax: 31
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.BlackwellRao:
  cobaya_plugins.CrossSpectra:
    simulation:
      instrument: so_sat_goal
      hits: so_sat
      frame: equatorial
      sky: embedded_varying
      r: 0.01
      seed: 1
      nside: 256
      sky_lmax: 512
      splits: 4
    lmin: 32
params:
  r: {prior: {min: 0, max: 0.5}, latex: r}
  A_lens: {prior: {min: 0, max: 2}, latex: 'A_\mathrm{lens}'}
sampler:   # mcmc works too, and takes longer
  cobaya_plugins.ImportanceSampler:
output: chains/joint

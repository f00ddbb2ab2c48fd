theory:
  cobaya_plugins.BayesianILC:
    simulation: {r: 0.05, seed: 1, nside: 8}
    lmax: 8
    method: paper
    chains: 2
    steps: 70
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.BlackwellRao:
params:
  r: {prior: {min: 0, max: 0.5}}

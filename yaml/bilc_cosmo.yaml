# The maps of bilc_r.yaml, with r sampled together with the six LCDM parameters through CAMB.
# Nearly all the time is CAMB's, so run it on several cores:
#     mpirun -n 4 cobaya-run yaml/bilc_cosmo.yaml
theory:
  cobaya_plugins.BayesianILC:
    simulation:
      instrument: pico6
      sky: embedded
      r: 0.01
      seed: 1
      nside: 16
      smoothed_to_arcmin: 540
    lmax: 32
  camb:
    stop_at_error: true
likelihood:
  cobaya_plugins.BlackwellRao:
params:
  r:
    prior: {min: 0, max: 0.5}
    ref: {dist: norm, loc: 0.01, scale: 0.002}
    proposal: 0.003
    latex: r
  nt: 0   # as in the simulation; without it, CAMB uses the consistency relation
  # Independent Gaussians from Planck 2018 TT,TE,EE+lowE+lensing. Large-scale B modes add little
  # to any but tau, so each prior's width is also the right proposal.
  tau:
    prior: {dist: norm, loc: 0.0544, scale: 0.0073}
    ref: {dist: norm, loc: 0.0544, scale: 0.003}
    proposal: 0.006
    latex: \tau
  logA:
    prior: {dist: norm, loc: 3.044, scale: 0.014}
    proposal: 0.014
    drop: true
    latex: \ln(10^{10} A_\mathrm{s})
  As:
    value: "lambda logA: 1e-10 * np.exp(logA)"
    latex: A_\mathrm{s}
  ns:
    prior: {dist: norm, loc: 0.9649, scale: 0.0042}
    proposal: 0.0042
    latex: n_\mathrm{s}
  H0:
    prior: {dist: norm, loc: 67.36, scale: 0.54}
    proposal: 0.54
    latex: H_0
  ombh2:
    prior: {dist: norm, loc: 0.02237, scale: 0.00015}
    proposal: 0.00015
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {dist: norm, loc: 0.1200, scale: 0.0012}
    proposal: 0.0012
    latex: \Omega_\mathrm{c} h^2
  mnu: 0.06
sampler:
  mcmc:
    # r, A_s and n_s reuse CAMB's transfer functions, so cobaya varies them more often.
    oversample_power: 0.4
    Rminus1_stop: 0.03
    Rminus1_cl_stop: 0.3
    max_tries: 1000
output: chains/bilc_cosmo

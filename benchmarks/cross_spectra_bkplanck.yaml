# Real data: the BICEP2/Keck and Planck release of 2015 (arXiv:1502.00612), as it was published.
# These are the settings of its limit, r < 0.12: three bands, five bins and no synchrotron.
theory:
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.CrossSpectra:
    data: $BILC_REFERENCE_DATA/bkplanck/BKPlanck_detset_comb_dust.dataset
    bands: [B2K, P217, P353]
    lmax: 200
    moments: false
params:
  r: {prior: {min: 0, max: 0.5}}
  A_dust: {prior: {min: 0, max: 15}}
  beta_dust: {prior: {dist: norm, loc: 1.59, scale: 0.11}}
  alpha_dust: -0.42
  T_dust: 19.6
  A_sync: 0
  alpha_sync: -0.6
  beta_sync: -3.3
  epsilon: 0
sampler:
  mcmc: {Rminus1_stop: 0.002, learn_every: 500d}
output: chains/bkplanck

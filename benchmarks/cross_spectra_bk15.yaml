# Real data: BICEP2/Keck 2015 with WMAP and Planck, with a BB-only pre-release covariance.
theory:
  cobaya_plugins.BModeTemplates:
    spectra: $BILC_REFERENCE_DATA/bk15/cmb_bb.txt
likelihood:
  cobaya_plugins.CrossSpectra:
    data: $BILC_REFERENCE_DATA/bk15/bk15_data.fits
    form: hl
    noise: $BILC_REFERENCE_DATA/bk15/bk15_noise.fits
    fiducial: $BILC_REFERENCE_DATA/bk15/bk15_fiducial.fits
    moments: false
    calibration: false
params:
  r: {prior: {min: 0, max: 0.5}}
  A_dust: {prior: {min: 0, max: 15}}
  A_sync: {prior: {min: 0, max: 50}}
  alpha_dust: {prior: {min: -1, max: 0}}
  alpha_sync: {prior: {min: -1, max: 0}}
  beta_dust: {prior: {dist: norm, loc: 1.59, scale: 0.11}}
  beta_sync: {prior: {dist: norm, loc: -3.1, scale: 0.3}}
  T_dust: 19.6
sampler:
  mcmc: {Rminus1_stop: 0.002, learn_every: 500d}
output: chains/bk15

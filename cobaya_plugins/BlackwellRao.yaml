# The likelihood of C_l^BB at low l, from Gibbs samples. It takes A_lens if the run has one.

# A samples.npz file from `bilc clean`. Without it, the samples come from BayesianILC.
samples:
# Filled in by bilc, so that a chain is never resumed on other samples.
fingerprint:
type: CMB
speed: 20000
stop_at_error: true

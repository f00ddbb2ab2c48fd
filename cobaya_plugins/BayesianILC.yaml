# Gibbs samples of C_l^BB from multi-frequency polarisation maps, for BlackwellRao.

# Give one of these two: an observation file that lists your maps,
observation:
# or a simulation, e.g. {instrument: pico21, sky: [d1, s1], r: 0.001, seed: 1}.
simulation:
# Up to 300, on any mask.
lmax: 32
# Keep only this share of the sky, where the maps show the least dust and synchrotron.
galactic_mask:
# bayesian; paper, the biased recipe of Yadav & Saha 2020 as printed; precleaned, for one map
# that is already free of foregrounds; or package:function, your own component separation.
method: bayesian
# Correct and marginalise each band's gain, beam, angle and stated noise. Errors for all channels
# can stand here, e.g. {gain_error: 0.005}.
calibration: true
# The Gibbs chains' number and length, if not the method's own, and their random seed.
chains:
steps:
seed: 0
# Filled in by bilc, so that a chain is never resumed on other maps.
fingerprint:
# cobaya refuses a theory without a parameter. This one does nothing.
params:
  ilc_constant: 0
speed: 100000
stop_at_error: true

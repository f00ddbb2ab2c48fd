# Fast B-mode spectra for any r, at a fixed cosmology.

# Changes to the Planck 2018 cosmology, in CAMB's names, e.g. {tau: 0.06}. CAMB then runs once.
cosmology:
# Or a table of l, tensor C_l at r = 1 and lensing C_l, in uK^2.
spectra:
# Filled in by bilc, so that a chain is never resumed with other spectra.
fingerprint:
speed: 50000
stop_at_error: true

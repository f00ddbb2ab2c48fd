# The CMB and the foregrounds fitted to multi-frequency BB spectra. See docs/cross-spectra.md.

# Give one of these three: a SACC or .dataset file, an observation file, or a simulation.
data:
observation:
simulation:

# gaussian, or hl for Hamimeche-Lewis. The default is gaussian, or a .dataset file's own form.
# With a SACC file, hl also needs the next two.
form:
noise:
fiducial:
# The components; docs/foregrounds.md has more, and says how to add your own.
foregrounds: [dust, sync]
# Allow for SEDs that vary over the sky. Without this, they can bias r by many sigma.
moments: true
# With moments, marginalise whatever such variation adds. False samples B and gamma instead.
departures: true
# Fit the EE spectra too.
fit_ee: false
# Marginalise each band's gain, centre, beam, angle and stated noise. The default is true, except
# for a .dataset file. Errors for all channels can stand here, e.g. {gain_error: 0.005}.
calibration:
# Stop if the E modes show that the maps are not as described, or if the model does not fit.
check_fit: true
# The names of the channels to use, and the range of the bins' labels. Empty keeps all.
bands:
lmin:
lmax:

# For maps and simulations: keep only this share of the sky, where the Galaxy is faintest.
galactic_mask:
# For maps and simulations: weights, bins and covariance, e.g. {weights: hits, n_bins: 20}.
spectra:
# With `observation`: the output of `bilc template`, as {map: FILE.fits, spectrum: FILE.txt}.
template:
# With `simulation`: really lensed skies (remapped) or Gaussian lensing B modes (gaussian).
lensing: remapped
# With `simulation`: add a lensing template, e.g. {instrument: so_lat_goal}.
delensing:

# Filled in by bilc, so that a chain is never resumed with other data.
fingerprint:
speed: 4000
stop_at_error: true

"""The largest inputs that bilc accepts. docs/limits.md gives their cost."""

MAX_NSIDE = 4096
MAX_CHANNELS = 64
MAX_LMAX = 4096
MAX_ILC_LMAX = 300
MAX_SAMPLES = 2_000_000
MAX_REALISATIONS = 100_000
MAX_SPECTRA_LMAX = 1024
MAX_BANDPOWERS = 15_000
MAX_SIMULATED_MODES = 250_000_000
MAX_CAR_COLUMNS = 43_200  # around the equator: pixels of half an arcminute

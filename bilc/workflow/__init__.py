"""Settings, realisations, campaigns and figures."""

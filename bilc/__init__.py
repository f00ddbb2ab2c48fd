"""From multi-frequency CMB polarisation maps to a posterior on r."""

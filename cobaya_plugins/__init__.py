"""cobaya adapters over the plain objects of `bilc`."""

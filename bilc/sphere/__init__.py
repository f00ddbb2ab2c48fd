"""Grids, transforms, Wigner functions, masks and resolution."""

"""Lensing templates, from files or from a simulation."""

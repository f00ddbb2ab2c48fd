"""Lensing reconstruction and the lensing B-mode template."""

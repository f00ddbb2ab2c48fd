"""Bandpowers of masked maps, and their covariance."""

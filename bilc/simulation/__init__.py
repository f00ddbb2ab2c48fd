"""Simulated skies and their observation: the only package that knows the truth."""

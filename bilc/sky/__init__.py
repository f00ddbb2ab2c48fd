"""Simulated skies and their observation."""

"""Errors, limits, settings, fingerprints, random streams and processes: no physics."""

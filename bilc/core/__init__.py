"""Instruments, maps, SEDs, CMB theory, harmonic transforms and random streams."""

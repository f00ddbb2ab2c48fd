"""The CMB's E modes as the calibrator of both routes. No foreground model is assumed.

`groups` sums the spectra into wide bins, `angles` reads the polarisation angles from EB, and
`response` the gains and beams from EE. `causes` and `weighting` recognise maps that are not as
described. `measure` strings these together, and `report` puts the result into words.
"""

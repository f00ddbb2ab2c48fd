"""The cleaning whose weights vary with scale and position. It serves above l = 32, and for maps.

1. `footprint`: the taper, the needlet bands, and how noise varies in them.
2. `pure_modes`: each channel's pure E and B modes, with its noise in each band.
3. `calibrate`: bright sources cut out, and the instrument's errors corrected.
4. `cells`: second moments in each band, for classes of sky of about one brightness.
5. `mixing`: the few SEDs that the foregrounds have, from all cells together.
6. `cleaning`: each cell's weights, and its estimate of the CMB's power.
7. `bandpowers`: the model of those estimates, and its tests.
8. `sampling`: samples of its posterior, and their likelihood.

`weights` applies the cells' weights to maps, and `nulls` tests the maps.
"""

"""The blind route. `methods` joins its two parts: `local` above l = 32, and `coupled` below.

`coupled` takes a map through these steps:

1. `fill_holes` and `reduce`: maps to large-scale E and B modes, with their noise.
2. `calibrate`: bright sources cut out, and the instrument's errors corrected.
3. `recombine`: the channels to one row with the CMB, and rows without it.
4. `denoise_by_scale`: a Wiener filter in l on those rows, which is a whole ILC by itself.
5. `mask_response`: what a mask and uneven noise do to the modes.
6. `residual`: the covariance of what constant weights leave of the foregrounds.
7. `denoise_by_position`: a filter on the faint rows that follows the Galaxy.
8. `fit`: the cleaned modes' covariance, as named terms (`variance` has the algebra).
9. `checks` and `check_aliasing`: tests of the data against that fit.
10. `marginalise`: the weights and the nuisance terms summed over, which leaves the CMB.
11. `gibbs`: samples of the CMB and its spectrum, which `samples` holds.
12. `coupled_likelihood`: the likelihood that sky samples carry, in the form of `blackwell_rao`,
    widened for the amplitudes of `other_terms`.

`products` makes maps and bandpowers, and `tuning` holds the constants of all steps. `paper` and
`theory_average` are the recipe of Yadav & Saha 2020 as printed. `tabulated` reads older samples.
"""

"""The blind route. A map passes through these steps, which `methods` strings together:

1. `reduce`: maps to large-scale E and B modes, with their noise.
2. `recombine`: the channels to one row with the CMB, and rows without it.
3. `denoise_by_scale`: a Wiener filter in l on those rows, which is a whole ILC by itself.
4. `mask_response`: what a mask and uneven noise do to the modes.
5. `residual`: the covariance of what constant weights leave of the foregrounds.
6. `denoise_by_position`: a filter on the faint rows that follows the Galaxy.
7. `fit`: the cleaned modes' covariance, as named terms (`variance` has the algebra).
8. `checks`: tests of the data against that fit.
9. `marginalise`: the weights and the nuisance terms summed over, which leaves the CMB.
10. `gibbs`: samples of the CMB and its spectrum, which `samples` holds.
11. `blackwell_rao`: each multipole's likelihood from those samples.
12. `correlate_multipoles`: the factor that a product of those likelihoods lacks.

`tuning` holds the constants of all steps, and `paper` the recipe of Yadav & Saha 2020 as printed.
"""

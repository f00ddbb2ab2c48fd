# Simulates LiteBIRD's 15 bands, masks the Galaxy, and fits the 120 BB spectra.
#     cobaya-run yaml/litebird_spectra.yaml
#     bilc plot chains/litebird_spectra
theory:
  cobaya_plugins.BModeTemplates:
likelihood:
  cobaya_plugins.CrossSpectra:
    simulation:
      instrument: litebird
      sky: embedded_varying   # or d1s1, d2s2, dmsm, which need PySM's templates
      r: 0.004
      seed: 1
      nside: 256
      sky_lmax: 400
    lensing: gaussian
    galactic_mask: 0.6        # the share of the sky that is kept
params:
  r: {prior: {min: -0.1, max: 0.1}, latex: r}
  A_lens: 1
sampler:
  cobaya_plugins.ImportanceSampler:
output: chains/litebird_spectra

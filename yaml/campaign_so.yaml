# Calibration of the moment expansion, and the content of figures 2-4 of Hertig et al. 2024.
#     bilc campaign yaml/campaign_so.yaml
# It takes about 40 CPU minutes the first time, and needs PySM's templates and the Simons
# Observatory's hit maps in $BILC_REFERENCE_DATA/so. Without those maps, write
# `hits: so_sat` and drop the other two.
run: so_r.yaml
realisations: 100
# The paper's model and weights.
likelihood: {cobaya_plugins.CrossSpectra: {calibration: false, departures: false, spectra: {avoid_galaxy: false}}}
cases:
  # No template, A_lens free. d0s0 is fitted without moments.
  d0s0 r=0:
    simulation: &d0s0 {sky: d0s0, r: 0, nside: 256, hits: $BILC_REFERENCE_DATA/so/sat_hits.fits}
    likelihood: &plain {cobaya_plugins.CrossSpectra: {moments: false}}
  d1s1 r=0: {simulation: &d1s1 {<<: *d0s0, sky: d1s1}}
  dmsm r=0: {simulation: &dmsm {<<: *d0s0, sky: dmsm}}
  d0s0 r=0.01: {simulation: &d0s0_r {<<: *d0s0, r: 0.01}, likelihood: *plain}
  d1s1 r=0.01: {simulation: &d1s1_r {<<: *d1s1, r: 0.01}}
  dmsm r=0.01: {simulation: &dmsm_r {<<: *dmsm, r: 0.01}}

  # What the moments are for, and what their priors do.
  d1s1 r=0 no moments: {simulation: *d1s1, likelihood: *plain}
  dmsm r=0 no moments: {simulation: *dmsm, likelihood: *plain}
  d0s0 r=0 moments: {simulation: *d0s0}
  d0s0 r=0 moments, B_dust above 0:
    simulation: *d0s0
    params: &positive {B_dust: {prior: {min: 0, max: 10}}}
  d1s1 r=0 B_dust above 0: {simulation: *d1s1, params: *positive}
  d1s1 r=0 gamma above -3.5:
    realisations: 15
    simulation: *d1s1
    params: {gamma_dust: &shallow {prior: {min: -3.5, max: -2}}, gamma_sync: *shallow}

  # No template, A_lens fixed as in the paper.
  d0s0 r=0 fixed: {simulation: *d0s0, likelihood: *plain, params: &fixed {A_lens: 1}}
  d1s1 r=0 fixed: {simulation: *d1s1, params: *fixed}
  dmsm r=0 fixed: {simulation: *dmsm, params: *fixed}
  d0s0 r=0.01 fixed: {simulation: *d0s0_r, likelihood: *plain, params: *fixed}
  d1s1 r=0.01 fixed: {simulation: *d1s1_r, params: *fixed}
  dmsm r=0.01 fixed: {simulation: *dmsm_r, params: *fixed}

  # With the template.
  d1s1 r=0 delensed: &delensed
    run: so_delensed.yaml
    simulation: *d1s1
    likelihood:
      cobaya_plugins.CrossSpectra:
        delensing: &lat
          hits: $BILC_REFERENCE_DATA/so/lat_hits.fits.gz
          field_hits: $BILC_REFERENCE_DATA/so/sat_hits.fits
  dmsm r=0 delensed: {<<: *delensed, simulation: *dmsm}
  d0s0 r=0 delensed: &delensed_d0s0
    <<: *delensed
    simulation: *d0s0
    likelihood: {cobaya_plugins.CrossSpectra: &delensed_plain {delensing: *lat, moments: false}}
  d0s0 r=0.01 delensed: {<<: *delensed_d0s0, simulation: *d0s0_r}
  d1s1 r=0.01 delensed: {<<: *delensed, simulation: *d1s1_r}
  dmsm r=0.01 delensed: {<<: *delensed, simulation: *dmsm_r}

  # Skies with 65% less lensing, and no template.
  d1s1 r=0 less lensing: &less
    realisations: 25
    simulation: {<<: *d1s1, A_lens: 0.35}
    likelihood: {cobaya_plugins.CrossSpectra: &less_weights {spectra: {residual_lensing: 0.35}}}
    params: {A_lens: 0.35}
  dmsm r=0 less lensing: {<<: *less, simulation: {<<: *dmsm, A_lens: 0.35}}
  d0s0 r=0 less lensing:
    <<: *less
    simulation: {<<: *d0s0, A_lens: 0.35}
    likelihood: {cobaya_plugins.CrossSpectra: {<<: *less_weights, moments: false}}

  # The paper's own eq. 4, with the white noise before foreground cleaning.
  d1s1 r=0 fixed, 2 uK-arcmin weights:
    realisations: 15
    simulation: *d1s1
    likelihood: {cobaya_plugins.CrossSpectra: &white {spectra: {noise_uk_arcmin: 2}}}
    params: *fixed
  d1s1 r=0 delensed, 2 uK-arcmin weights:
    <<: *delensed
    realisations: 15
    likelihood: {cobaya_plugins.CrossSpectra: {<<: *white, delensing: *lat}}

  # Other pixel weights.
  d0s0 r=0 delensed, hit weights:
    <<: *delensed_d0s0
    realisations: 5
    likelihood: {cobaya_plugins.CrossSpectra: {<<: *delensed_plain, spectra: {weights: hits}}}
  d0s0 r=0 delensed, uniform weights:
    <<: *delensed_d0s0
    realisations: 5
    likelihood: {cobaya_plugins.CrossSpectra: {<<: *delensed_plain, spectra: {weights: uniform}}}

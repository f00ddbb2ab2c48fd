# The cross-spectrum route's default model on hard skies, for the ground and for space.
#     bilc campaign yaml/campaign_parametric.yaml
# It needs PySM's d0, d1, d2, d6, s0, s1 and s2, and the Simons Observatory's hit map in
# $BILC_REFERENCE_DATA/so. Without that map, write `hits: so_sat`.
run: litebird_spectra.yaml
realisations: 30
simulation: {seed: 31, sky: d1s1, r: 0.01}
cases:
  SO, d1s1:
    realisations: 100
    simulation: &so
      {instrument: so_sat_goal, hits: $BILC_REFERENCE_DATA/so/sat_hits.fits, frame: equatorial}
    likelihood: &patch {cobaya_plugins.CrossSpectra: {galactic_mask: null}}
  SO, d1s1, r = 0: {realisations: 10, simulation: {<<: *so, r: 0}, likelihood: *patch}
  SO, d0s0: {simulation: {<<: *so, sky: d0s0}, likelihood: *patch}
  SO, d2s2: {simulation: {<<: *so, sky: d2s2}, likelihood: *patch}
  SO, dmsm: {simulation: {<<: *so, sky: dmsm}, likelihood: *patch}
  SO, d6s1: {simulation: {<<: *so, sky: d6s1}, likelihood: *patch}
  SO, two dusts:
    simulation: {<<: *so, sky: embedded_varying, galaxy: &two {seed: 11, cold_dust: 0.5}}
    likelihood: *patch
  LiteBIRD 60%, d1s1:
  LiteBIRD 60%, d1s1, r = 0: {realisations: 5, simulation: {r: 0}}
  LiteBIRD 60%, d2s2: {simulation: {sky: d2s2}}
  LiteBIRD 60%, two dusts: {simulation: {sky: embedded_varying, galaxy: *two}}
  PICO 21 70%, d1s1:
    simulation: {instrument: pico21}
    likelihood: &wide {cobaya_plugins.CrossSpectra: {galactic_mask: 0.7}}
  PICO 21 70%, d1s1, r = 0: {realisations: 3, simulation: {instrument: pico21, r: 0}, likelihood: *wide}

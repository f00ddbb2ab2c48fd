# Skies on which the blind route's residual model was not developed. It needs PySM for d1, s1 and s3.
#     bilc campaign yaml/campaign_blind_stress.yaml
run: bilc_pico21.yaml
realisations: 15
theory: {cobaya_plugins.BayesianILC: {chains: 2, steps: 8}}
cases:
  PICO 21, d1s3 (curved synchrotron): {simulation: {sky: d1s3}}
  LiteBIRD, d1s3: {simulation: {sky: d1s3, instrument: litebird, r: 0.004}}
  PICO 21, two dusts, curvature: {simulation: {galaxy: {seed: 1, cold_dust: 0.5, sync_curvature: -0.1}}}
  LiteBIRD, two dusts, curvature:
    simulation: {instrument: litebird, r: 0.004, galaxy: {seed: 2, cold_dust: 0.5, sync_curvature: -0.1}}
  PICO 6, two dusts: {simulation: {instrument: pico6, r: 0.01, galaxy: {seed: 3, cold_dust: 0.5}}}
  PICO 21, threefold variation: {simulation: {galaxy: {seed: 4, index_variation: 3}}}
  LiteBIRD, threefold variation:
    simulation: {instrument: litebird, r: 0.004, galaxy: {seed: 5, index_variation: 3}}
  PICO 6, threefold variation:
    simulation: {instrument: pico6, r: 0.01, galaxy: {seed: 6, index_variation: 3}}

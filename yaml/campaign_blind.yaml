# Bias and coverage of the blind route on realistic skies. It needs PySM's d0, d1, s0 and s1.
#     bilc campaign yaml/campaign_blind.yaml
run: bilc_pico21.yaml
realisations: 30
# The posterior on r does not depend on the length of the Gibbs chains, so they are cut short.
theory: {cobaya_plugins.BayesianILC: {chains: 2, steps: 8}}
cases:
  PICO 21, d1s1, r = 0: {simulation: {sky: d1s1, r: 0}}
  PICO 21, d1s1, r = 0.001: {simulation: {sky: d1s1, r: 0.001}}
  PICO 21, d1s1, r = 0.01: {simulation: {sky: d1s1, r: 0.01}}
  PICO 21, dmsm, r = 0.001: {simulation: {sky: dmsm, r: 0.001}}
  PICO 21, dmsm, r = 0.01: {simulation: {sky: dmsm, r: 0.01}}
  LiteBIRD, d1s1, r = 0.004: {simulation: {instrument: litebird, sky: d1s1, r: 0.004}}
  PICO 6, d1s1, r = 0.01: {simulation: {instrument: pico6, sky: d1s1, r: 0.01}}
  PICO 6, d0s0, r = 0.01: {simulation: {instrument: pico6, sky: d0s0, r: 0.01}}
  PICO 21, d1s1, half sky, uneven noise, r = 0.001:
    simulation: {sky: d1s1, r: 0.001, fsky: 0.5, hits: satellite}

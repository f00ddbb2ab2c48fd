# The blind route up to l = 200, on masks, on a patch and on the full sky.
# It needs PySM's d1, d2, s1 and s2.
#     bilc campaign yaml/campaign_local.yaml
run: litebird.yaml
realisations: 30
simulation: {seed: 22, sky: d1s1}
# The likelihood does not depend on the length of the Gibbs chains, so they are cut short.
theory: {cobaya_plugins.BayesianILC: {chains: 2, steps: 8}}
cases:
  SO, d1s1:
    realisations: 100
    simulation: &patch {instrument: so_sat_goal, hits: so_sat, frame: equatorial, r: 0.01}
    theory: &unmasked {cobaya_plugins.BayesianILC: {galactic_mask: null}}
  SO, dmsm: {simulation: {<<: *patch, sky: dmsm}, theory: *unmasked}
  LiteBIRD 60%, d1s1: {realisations: 100}
  LiteBIRD 60%, d2s2: {simulation: {sky: d2s2}}
  LiteBIRD 60%, dmsm: {simulation: {sky: dmsm}}
  LiteBIRD 60%, d1s1, r = 0: {simulation: {r: 0}}
  LiteBIRD, d1s1: {realisations: 100, theory: *unmasked}
  LiteBIRD, d2s2: {simulation: {sky: d2s2}, theory: *unmasked}
  LiteBIRD, d1s1, r = 0: {simulation: {r: 0}, theory: *unmasked}
  PICO 21 70%, d1s1:
    realisations: 100
    simulation: {instrument: pico21, r: 0.002}
    theory: &wide {cobaya_plugins.BayesianILC: {galactic_mask: 0.7}}
  PICO 21 70%, two dusts:
    simulation: &two {instrument: pico21, r: 0.002, sky: embedded_varying, galaxy: {seed: 7, cold_dust: 0.5}}
    theory: *wide
  PICO 21, d1s1:
    realisations: 100
    simulation: {instrument: pico21, r: 0.001}
    theory: *unmasked
  PICO 21, two dusts: {simulation: {<<: *two, r: 0.001}, theory: *unmasked}
  PICO 6, two dusts:
    realisations: 100
    simulation: {<<: *two, instrument: pico6, r: 0.01}
    theory: *unmasked
    params: &free {A_lens: {prior: {min: 0, max: 2}}}
  PICO 6, threefold variation:
    simulation: {instrument: pico6, r: 0.01, sky: embedded_varying, galaxy: {seed: 8, index_variation: 3}}
    theory: *unmasked
    params: *free
  LiteBIRD 60%, d1s1, lmax 32:
    simulation: &coarse {r: 0.01, nside: 64, sky_lmax: 128}
    theory: &low {cobaya_plugins.BayesianILC: {lmax: 32}}
  LiteBIRD 60%, d2s2, lmax 32: {simulation: {<<: *coarse, sky: d2s2}, theory: *low}
  PICO 21 70%, d1s1, lmax 32:
    simulation: {<<: *coarse, instrument: pico21}
    theory: {cobaya_plugins.BayesianILC: {lmax: 32, galactic_mask: 0.7}}

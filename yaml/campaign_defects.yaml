# Each band's gain, centre, beam and angle are drawn from their priors in every realisation.
#     bilc campaign yaml/campaign_defects.yaml
run: bilc_r.yaml
realisations: 100
simulation: {sky: [d1, s1], r: 0.005, seed: 12, defects: {drawn: 1}}
cases:
  Simons Observatory:
    run: so_r.yaml
    simulation: {nside: 256, splits: 2}
    likelihood: {cobaya_plugins.CrossSpectra: {lensing: gaussian}}
  LiteBIRD:
    simulation: {instrument: litebird, nside: 64, smoothed_to_arcmin: null}
    theory: {cobaya_plugins.BayesianILC: {chains: 2, steps: 8}}
    params: {A_lens: 1}

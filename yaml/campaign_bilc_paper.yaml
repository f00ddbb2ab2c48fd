# Yadav & Saha 2020: 200 realisations at each r, by the paper's recipe and by the default.
#     bilc campaign yaml/campaign_bilc_paper.yaml
# For the paper's own foregrounds, from PySM's templates, add `simulation: {sky: extrapolated}`.
run: bilc_r.yaml
realisations: 200
cases:
  paper, r = 0.01:
    theory: {cobaya_plugins.BayesianILC: {method: paper}}
  paper, r = 0.05:
    theory: {cobaya_plugins.BayesianILC: {method: paper}}
    simulation: {r: 0.05}
  bayesian, r = 0.01:
  bayesian, r = 0.05:
    simulation: {r: 0.05}

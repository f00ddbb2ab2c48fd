import pytest
from cobaya.yaml import yaml_load_file


@pytest.fixture
def short_run(repository):
    """The main run file, made quick."""
    run = yaml_load_file(str(repository / "yaml/bilc_r.yaml"))
    run["theory"]["cobaya_plugins.BayesianILC"]["lmax"] = 16
    run["sampler"]["mcmc"] |= {"max_samples": 200, "seed": 0}
    return run

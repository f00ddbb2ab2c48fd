import numpy as np
import pytest

from bilc.power.settings import Bins
from bilc.simulation.footprint import sat_hits
from bilc.sphere.taper import apodised_weights


@pytest.fixture(scope="session")
def hits():
    return sat_hits(64)


@pytest.fixture(scope="session")
def weights(hits):
    return apodised_weights(hits, (hits > 0).astype(np.float32), 10)


@pytest.fixture(scope="session")
def bins():
    return Bins.even(first=32, width=15, count=4)

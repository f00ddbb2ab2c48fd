from dataclasses import replace

import numpy as np
import pytest

import bilc
from bilc.core.maps import ChannelMap


@pytest.fixture(scope="session")
def edited():
    """Copies maps, with `values(qu)` and changed channel fields in the chosen channels."""

    def edit(maps, chosen=None, values=lambda qu: qu, **fields):
        items = list(maps.channel_maps)
        for i in range(len(items)) if chosen is None else chosen:
            channel = replace(
                items[i].channel, **{k: f(items[i].channel) for k, f in fields.items()}
            )
            items[i] = ChannelMap.from_array(channel, values(items[i].load()), hits=items[i].hits)
        return replace(maps, channel_maps=tuple(items))

    return edit


@pytest.fixture(scope="session")
def summary():
    """The posterior of r from maps, with short chains."""

    def analyse(maps, lmax=16, chains=16, steps=12):
        samples = bilc.clean(
            maps, lmax=lmax, rng=np.random.default_rng(0), chains=chains, steps=steps
        )
        return bilc.r_posterior(samples.likelihood).summary()

    return analyse

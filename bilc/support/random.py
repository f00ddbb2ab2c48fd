"""Random streams that do not depend on the order of work or on the worker count."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Streams:
    """The independent, named random streams of one realisation."""

    seed: int
    realisation: int = 0

    def __call__(self, name: str) -> np.random.Generator:
        """Return the stream `name`, from its start."""
        return np.random.default_rng([self.seed, self.realisation, zlib.crc32(name.encode())])

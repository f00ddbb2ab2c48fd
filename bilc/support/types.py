"""The array types used in annotations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Bools = NDArray[np.bool]
Ints = NDArray[np.integer[Any]]
# For plumbing, and for work that is the same for every kind of number.
Array = NDArray[Any]

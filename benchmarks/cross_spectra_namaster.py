"""NaMaster's purified spectra, as a peer: $NAMASTER_PYTHON THIS_FILE INPUT.npz OUTPUT.npz"""

import sys
import time
from itertools import combinations_with_replacement

import numpy as np
import pymaster as nmt

given = np.load(sys.argv[1])
maps, mask, edges = given["maps"].astype(float), given["mask"], given["edges"]
lmax, iterations = int(edges[-1]) - 1, int(given["iterations"])
bins = nmt.NmtBin.from_edges(edges[:-1], edges[1:], is_Dell=True)
options = {"purify_e": True, "purify_b": True, "lmax": lmax, "lmax_mask": lmax, "lite": True}
options |= {"n_iter": iterations, "n_iter_mask": iterations}

start = time.process_time()
fields = [nmt.NmtField(mask, qu, beam=b, **options) for qu, b in zip(maps, given["beams"])]
values, windows, workspace = [], [], None
for a, b in combinations_with_replacement(fields, 2):
    if workspace is None or np.ptp(given["beams"], axis=0).any():
        workspace = nmt.NmtWorkspace.from_fields(a, b, bins)
        window = workspace.get_bandpower_windows()[3, :, 3]
    values.append(workspace.decouple_cell(nmt.compute_coupled_cell(a, b)))
    windows.append(window)
np.savez(sys.argv[2], values=values, windows=windows, seconds=time.process_time() - start)

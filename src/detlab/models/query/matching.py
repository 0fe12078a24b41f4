"""The cheapest pairing of objects with queries (Kuhn, 1955)."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

UNMATCHED = -1
WORST_COST = 1e6  # in place of a cost that is not finite; such a step is skipped anyway


def hungarian(costs: Tensor, valid: Tensor) -> Tensor:
    """Costs [L, B, G, Q] of L layers, and which slots [B, G] hold an object -> each one's query [L, B, G].

    Padding stays UNMATCHED, as do the objects left over where they outnumber the queries.
    """
    # Padding travels as NaN, so that the device is read once for all layers and images.
    finite = costs.nan_to_num(WORST_COST, WORST_COST, WORST_COST)
    tables = finite.masked_fill(~valid[..., None], torch.nan).cpu().numpy()
    queries = np.full(tables.shape[:3], UNMATCHED)
    for place in np.ndindex(tables.shape[:2]):
        slots = np.flatnonzero(~np.isnan(tables[place][:, 0]))
        rows, columns = linear_sum_assignment(tables[place][slots])
        queries[place][slots[rows]] = columns
    return torch.from_numpy(queries).to(costs.device, non_blocking=True)

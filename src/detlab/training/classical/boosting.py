"""One stage of a cascade by AdaBoost: tables 1 and 2 of Viola and Jones, "Robust Real-Time Face Detection", 2004.

A stage chooses among a random share of the window's features, and a cut among 64 even steps.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from detlab.models.classical.viola_jones import deviations_of
from detlab.ops.haar import as_pixel_weights

CANDIDATES, LEVELS = 3000, 64
RECALL, FALSE_SHARE = 0.997, 0.4  # what a stage must pass of its positives, and may of its negatives
FEWEST, MOST = 2, 100  # features in a stage
LEAST_ERROR = 1e-4


class Stage(NamedTuple):
    taps: Tensor
    cuts: Tensor
    votes: Tensor
    quorum: float
    false_share: float


def boosted_stage(positives: Tensor, negatives: Tensor, features: Tensor, fewest: int = FEWEST) -> Stage:
    """Windows are uint8 [n, 1, rows, columns], and `features` all that fit one."""
    crops, count = torch.cat([positives, negatives]), len(positives)
    taps = features[torch.randperm(len(features))[:CANDIDATES]]
    pixels = (crops.flatten(1).float() - 128) / deviations_of(crops)[:, None]
    responses = as_pixel_weights(taps, *crops.shape[2:]).flatten(1) @ pixels.T
    low, high = responses.aminmax(dim=1, keepdim=True)
    width = (high - low).clamp(min=1e-6) / LEVELS
    levels = ((responses - low) / width).long().clamp_(max=LEVELS - 1)

    signs = torch.cat([torch.ones(count), -torch.ones(len(negatives))])
    weights = torch.where(signs > 0, 1 / count, 1 / len(negatives))
    chosen, cuts, votes, totals = [], [], [], torch.zeros(len(crops))
    while True:
        weights /= weights.sum()
        histograms = torch.zeros(len(taps), LEVELS).scatter_add_(
            1, levels, (weights * signs).expand_as(levels)
        )
        # The error of voting above each level: the positives up to it, and the negatives beyond.
        above = weights[count:].sum() + histograms.cumsum(1)[:, :-1]
        feature, level = divmod(int((above - 0.5).abs().argmax()), LEVELS - 1)
        polarity = 1 if above[feature, level] < 0.5 else -1
        error = max(LEAST_ERROR, 0.5 - abs(float(above[feature, level]) - 0.5))
        cuts.append(polarity * float(low[feature] + (level + 1) * width[feature]))
        chosen.append(taps[feature] * torch.tensor([1, 1, polarity], dtype=torch.int32))
        votes.append(max(LEAST_ERROR, math.log((1 - error) / error)))
        voted = polarity * responses[feature] > cuts[-1]
        totals += votes[-1] * voted
        weights *= torch.where(voted == (signs > 0), error / (1 - error), 1)
        # The quorum falls until nearly all positives pass, and then half way to the next negative below.
        lowest = float(totals[:count].kthvalue(1 + int((1 - RECALL) * count)).values)
        failing = totals[count:][totals[count:] < lowest - 1e-4]
        false_share = 1 - len(failing) / len(negatives)
        if len(votes) >= MOST or (len(votes) >= fewest and false_share <= FALSE_SHARE):
            quorum = (lowest + float(failing.max())) / 2 if len(failing) else lowest - 1e-4
            total = sum(votes)
            return Stage(
                torch.stack(chosen),
                torch.tensor(cuts),
                torch.tensor(votes) / total,
                quorum / total,
                false_share,
            )

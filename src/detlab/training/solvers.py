"""scikit-learn's solvers, and the SVM that is fed only its hard negatives."""

import warnings
from typing import Any

import torch
from torch import Tensor

from detlab.errors import missing_extra

POSITIVE_WEIGHT, BIAS_FEATURE = 2, 10
HARD, EASY = -1.0001, -1.2  # a negative is taken above the one margin, and dropped again below the other
NEW_BEFORE_SOLVING = 2000
HARDEST_PER_IMAGE = 200  # for a class; before the first solution, every negative is hard
UNSEEN_MARGIN = -10.0  # of a class that has no object


def scikit_learn(extra: str) -> Any:
    """`extra` is the one to name if it is missing."""
    try:
        import sklearn.cluster
        import sklearn.svm
    except ImportError as error:
        raise missing_extra("Fitting this model", extra) from error
    return sklearn


class MinedSVM:
    """One class against the rest. `weights` [D + 1] act on features as they come, and end in the bias."""

    def __init__(self, positives: Tensor, scale: float, cost: float) -> None:
        self.positives, self.scale, self.cost = positives, scale, cost
        self.negatives, self._new, self._solved = [positives[:0]], 0, False
        self.weights = torch.zeros(positives.shape[1] + 1)
        self.weights[-1] = 0 if len(positives) else UNSEEN_MARGIN

    def margins(self, features: Tensor) -> Tensor:
        return features @ self.weights[:-1] + self.weights[-1]

    def hardest(self, features: Tensor) -> Tensor:
        margins, order = self.margins(features).sort(descending=True, stable=True)
        return features[order[margins > HARD][:HARDEST_PER_IMAGE]]

    def add(self, negatives: Tensor) -> None:
        self.negatives += [negatives] * bool(len(negatives))
        self._new += len(negatives)
        if self._new >= NEW_BEFORE_SOLVING or not self._solved:
            self.solve()

    def solve(self) -> None:
        if not self._new:
            return
        negatives = torch.cat(self.negatives)
        svm = scikit_learn("region").svm.LinearSVC(
            loss="hinge",
            C=self.cost,
            class_weight={1: POSITIVE_WEIGHT},
            intercept_scaling=BIAS_FEATURE,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):  # of a last digit that has not converged
            svm.fit(
                (torch.cat([self.positives, negatives]) * self.scale).numpy(),
                [1] * len(self.positives) + [0] * len(negatives),
            )
        self.weights = torch.tensor([*(svm.coef_[0] * self.scale), *svm.intercept_], dtype=torch.float32)
        self.negatives, self._new, self._solved = [negatives[self.margins(negatives) >= EASY]], 0, True

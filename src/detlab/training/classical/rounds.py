"""What a round is for each method."""

import math
from functools import cache
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from detlab.models.classical.dpm import DPM
from detlab.models.classical.engine import Hits
from detlab.models.classical.hog import LinearDetector
from detlab.models.classical.template import TemplateMatcher
from detlab.models.classical.viola_jones import ViolaJones
from detlab.ops.haar import haar_features
from detlab.ops.integral import unit_patterns
from detlab.training.classical.boosting import FEWEST, boosted_stage
from detlab.training.classical.mining import Example, Pile
from detlab.training.classical.module import RoundModule
from detlab.training.solvers import HARD, MinedSVM, scikit_learn
from detlab.weights.checkpoint import Checkpoint

POSITIVES, NEGATIVES = 2000, 3000  # the most for a window in a round
KEPT_VALUES = 2**24  # in the negatives that an SVM keeps, so that solving long samples stays quick
FRESH_SHARE = 0.4  # of that many new negatives, and it is solved again
FEWEST_NEGATIVES = 30  # with fewer false windows than this in all its images, a cascade is complete
FULL_WINDOWS = 8  # more SVMs than this share the samples that so many would have, which bounds the memory
ROOT_ROUNDS = 3  # before DPM gets its parts


class TemplateModule(RoundModule):
    """Its one round clusters the objects' crops, and each cluster's mean is a template."""

    detector: TemplateMatcher

    def adapt_to_data(self) -> None:
        self._k_means = scikit_learn("classical").cluster.KMeans
        super().adapt_to_data()

    def fit_round(self) -> dict[str, float]:
        piles, errors = [Pile(POSITIVES) for _ in self.detector.windows], []
        for example in self.examples():
            for index, pile in enumerate(piles):
                pile.add(example.positives(index, 1, self.flips, jitter=False))
        for index, (window, pile) in enumerate(zip(self.detector.windows, piles, strict=True)):
            if pile.count:
                crops, templates = pile.joined().float(), self.detector.own(index, window)
                patterns = unit_patterns(crops).flatten(1)
                count = min(len(templates), len(patterns.unique(dim=0)))
                clusters = self._k_means(count, n_init=4, random_state=self.data.seed).fit(patterns.numpy())
                members = torch.from_numpy(clusters.labels_)
                templates.copy_(
                    torch.stack([crops[members == i % count].mean(0) for i in range(len(templates))])
                )
                errors.append(clusters.inertia_ / len(crops))
        self.finish()
        return {"spread": fmean(errors)}


class CascadeModule(RoundModule):
    """A round adds a stage, which learns from fresh copies of the objects and from the false windows left."""

    detector: ViolaJones

    def fit_round(self) -> dict[str, float]:
        detector, windows = self.detector, self.detector.windows
        stages = detector.stages[:, 0].bincount(minlength=len(windows)).tolist()
        piles = {i: (Pile(POSITIVES), Pile(NEGATIVES)) for i in range(len(windows))}
        copies, per_image = (
            {i: self.copies(i, POSITIVES) for i in piles},
            3 * math.ceil(NEGATIVES / self.images),
        )
        for example in self.examples():
            for index, (positives, negatives) in piles.items():
                if not positives.full:
                    positives.add(example.positives(index, copies[index], self.flips))
                if not negatives.full:
                    negatives.add(example.negatives(index, example.hits(index, 0), per_image, hardest=False))
            if all(pile.full for pair in piles.values() for pile in pair):
                break
        shares = []
        for index, (positives, negatives) in piles.items():
            if positives.count and negatives.count >= (FEWEST_NEGATIVES if stages[index] else 1):
                crops = positives.joined()
                if len(passing := crops[detector.passes(index, crops)]):
                    features = _all_features(windows[index].rows, windows[index].columns)
                    # Later stages see few windows, so they can afford the features that make them general.
                    stage = boosted_stage(passing, negatives.joined(), features, FEWEST + 3 * stages[index])
                    detector.add_stage(index, stage.taps, stage.cuts, stage.votes, stage.quorum)
                    shares.append(stage.false_share)
        if not shares and not self.cut_short:
            self.finish()
        return {"false_share": fmean(shares or [0])}


_all_features = cache(haar_features)


class LinearModule(RoundModule):
    """A round mines the negatives inside the margin, and solves each window's SVM on those and the ones it kept.

    It solves several times, since each solution has false windows of its own: parts move to wherever they score.
    """

    detector: LinearDetector

    def adapt_to_data(self) -> None:
        scikit_learn("classical")
        super().adapt_to_data()
        self.positives: dict[int, Tensor] = {}
        self.negatives: dict[int, Tensor] = {}

    def most(self, samples: int) -> int:
        return math.ceil(samples * min(1, FULL_WINDOWS / len(self.detector.table)))

    def room(self, width: int) -> int:
        """For negatives of so many values. With too few, an SVM forgets, and swings from one solution to another."""
        return self.most(min(NEGATIVES, KEPT_VALUES // width))

    def mine(self, example: Example, index: int, hits: Hits, pile: Pile) -> None:
        """Half are the hardest, and half any inside the margin. Before a first solution, all lie inside it."""
        hard = hits.at(hits.margins > HARD) if index in self.negatives else hits
        count = math.ceil(self.most(NEGATIVES) / self.images / 2)
        for hardest in (True, False):  # the hardest crowd around one or two places
            pile.add(example.negatives(index, hard, count, hardest))

    def gather(self, example: Example, piles: list[tuple[Pile, Pile]]) -> None:
        for index, (positives, negatives) in enumerate(piles):
            if not positives.full:
                positives.add(
                    example.positives(index, self.copies(index, self.most(POSITIVES // 2)), self.flips)
                )
            self.mine(example, index, example.hits(index, -math.inf), negatives)

    def fit_round(self) -> dict[str, float]:
        piles = [(Pile(self.most(POSITIVES)), Pile(self.most(2 * NEGATIVES))) for _ in self.detector.windows]
        for example in self.examples():
            self.gather(example, piles)
            for index, (positives, negatives) in enumerate(piles):
                if positives.count and negatives.count >= FRESH_SHARE * self.room(positives.width):
                    # Until this round has as many, the last one's positives make up the number.
                    earlier = self.positives.get(index, positives.joined()[:0])[positives.count :]
                    self.solve(index, torch.cat([positives.joined(), earlier]), negatives)
        losses = []
        for index, (positives, negatives) in enumerate(piles):
            if positives.count and (
                negatives.count or index in self.negatives
            ):  # or no object chose this shape
                self.positives[index] = positives.joined().half()
                losses.append(self.solve(index, positives.joined(), negatives))
        return {"hinge": fmean(losses or [0])}

    def solve(self, index: int, positives: Tensor, fresh: Pile) -> float:
        """Empty the pile into the window's SVM, and return the hinge loss for each positive."""
        kept = [self.negatives[index].float()] if index in self.negatives else []
        svm = MinedSVM(positives, 1.0, self.detector.cost)
        svm.add(torch.cat([*fresh.emptied(), *kept]))
        self.detector.set_weights(index, self.detector.windows[index], svm.weights)
        margins = svm.margins(svm.negatives[0])
        # Any of those that hold the solution up. The hardest alone look like objects, and would turn it over.
        chosen = ((margins > HARD) + torch.rand(len(margins))).argsort(descending=True)
        self.negatives[index] = svm.negatives[0][chosen[: self.room(positives.shape[1])]].half()
        return float((1 - svm.margins(positives)).relu().sum() + (1 + margins).relu().sum()) / len(positives)

    def training_state(self) -> dict[str, Any]:
        return super().training_state() | {"positives": self.positives, "negatives": self.negatives}

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        assert checkpoint.training is not None
        self.positives, self.negatives = checkpoint.training["positives"], checkpoint.training["negatives"]


class LatentModule(LinearModule):
    """After a first round on crops, each object is learned at the place, shape and pose that score best."""

    detector: DPM

    def fit_round(self) -> dict[str, float]:
        if self.progress.step == ROOT_ROUNDS:
            self.detector.add_parts()
            self.positives, self.negatives = {}, {}
        return super().fit_round()

    def gather(self, example: Example, piles: list[tuple[Pile, Pile]]) -> None:
        if not self.progress.step:
            super().gather(example, piles)
            return
        for label in dict.fromkeys(window.label for window in example.windows):
            hits = {index: example.hits(index, -math.inf) for index in example.siblings(label)}
            for index, samples in example.latent_positives(label, hits).items():
                piles[index][0].add(samples)
                self.mine(example, index, hits[index], piles[index][1])

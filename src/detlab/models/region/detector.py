"""The one region detector. Its settings make it each of these:

- Girshick, "Fast R-CNN", 2015, and Ren et al., "Faster R-CNN", 2015, whose RPN is trained jointly with it.
- Dai et al., "R-FCN", 2016, with the hard example mining of Shrivastava et al., 2016.
- Cai and Vasconcelos, "Cascade R-CNN", 2018. A later stage takes the earlier one's samples, refined, and the score
  is the mean of each stage's on its own boxes.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from detlab.errors import DetlabError, MeaninglessCombination
from detlab.models.dense.assigners.base import at_slots
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.dense.priors import Grid
from detlab.models.parts import Parts
from detlab.models.region.extractors import Extractor, Pool, Scene
from detlab.models.region.heads import ConnectedHead, LastStageHead, VotingHead
from detlab.models.region.proposer import ProposingDetector
from detlab.models.region.sampling import balanced_sample, highest, paired
from detlab.models.region.stage import Losses, Stage
from detlab.ops.boxes import clip
from detlab.ops.roi import Maps
from detlab.settings import Share
from detlab.structures import Batch, Detections, Regions, Targets

AUXILIARY_WEIGHT, AUXILIARY_SIZE = 0.25, 7  # of AugFPN's consistent supervision
PROPOSALS_PER_DETECTION = 3  # Faster R-CNN's 300 for 100
HIDDEN, POSITIVE_SHARE = (1024, 1024), 0.25
MIN_SIDE = 0.01  # of a detection, in pixels

type HeadKind = Literal["connected", "last_stage", "voting"]
type Cascade = Literal["cascade", "iterative", "integral"]
"""For several IoUs: a stage each; the first stage applied once for each; or one stage with a classifier for each."""


class Candidates(NamedTuple):
    """One image's R regions, before any is suppressed."""

    scores: Tensor  # [R, C]
    boxes: Callable[[Tensor, Tensor], Tensor]  # of some regions [n] as some classes [n]


class RegionDetector(ProposingDetector):
    needs_box_loss = True

    def __init__(
        self,
        parts: Parts,
        *,
        min_level: LevelNumber = 2,
        max_level: LevelNumber = 5,
        width: PositiveInt | Literal["backbone"] = 256,
        head: HeadKind = "connected",
        hidden: Annotated[Sequence[PositiveInt], Field(min_length=1)] = HIDDEN,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        ious: Annotated[Sequence[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)] = (0.5,),
        cascade: Cascade = "cascade",
        per_class_boxes: bool = True,
        samples: PositiveInt = 128,
        positive_share: Share = POSITIVE_SHARE,
        background_iou: Share = 0.0,
        hard_mining: bool = False,
        score_threshold: Share = 0.01,
    ) -> None:
        """Each image gives `samples` regions to a step. Background must overlap some object by `background_iou`."""
        super().__init__()
        _check(parts, head, ious, cascade)
        if head != "connected" and (tuple(hidden), dropout) != (HIDDEN, 0):
            raise MeaninglessCombination(
                f"model.head={head} has no use for model.hidden or dropout; leave them out."
            )
        if hard_mining and positive_share != POSITIVE_SHARE:
            raise MeaninglessCombination(
                "model.positive_share does nothing with model.hard_mining; leave it out."
            )
        self.backbone, self.neck = parts.features(strides_of(min_level, max_level), width)
        self.proposals = parts.build("proposals", parts, self.neck.levels)
        self.class_loss = parts.class_loss()
        self.box_loss = parts.box_loss() if parts.has("box_loss") or self.needs_box_loss else None
        losses = Losses(self.class_loss, self.box_loss, per_class_boxes)
        stage_ious = [list(ious)] if cascade == "integral" else [[iou] for iou in ious]
        stage_ious = stage_ious[:1] if cascade == "iterative" else stage_ious

        make_head: Callable[[Tensor, int], nn.Module]
        if head == "connected":
            self.extractor: Extractor = parts.build("roi", self.neck, None)
            make_head = partial(self._connected_head, hidden, dropout)
        elif head == "last_stage":
            top = parts.build("backbone", [16, 32], parts.fetch_weights).last_stage()
            self.extractor = parts.build("roi", self.neck, top.levels[0].channels)
            make_head = lambda *outputs: LastStageHead(copy.deepcopy(top), *outputs)  # noqa: E731
        else:
            columns = len(stage_ious[0]) * len(self.class_loss.initial_bias()) + losses.box_columns
            self.extractor, make_head = parts.build("roi", self.neck, columns), VotingHead
        self.stages = nn.ModuleList(Stage(make_head, losses, own, 1 + i) for i, own in enumerate(stage_ious))
        self.repeats = len(ious) if cascade == "iterative" else 1

        self.auxiliary = None
        if self.neck.auxiliary_levels and self.extractor.reads_levels:
            make_head = partial(
                ConnectedHead, Extractor(self.neck.levels[0].channels, (AUXILIARY_SIZE,) * 2), hidden, dropout
            )
            self.auxiliary = Stage(make_head, losses, ious[:1])
        self.static_methods = ("neck.extract_with_auxiliary" if self.auxiliary else "neck.extract",)
        self.static_methods += ("proposals.outputs", "proposals.terms") * self.proposals.learned
        self.samples, self.positive_share = samples, positive_share
        self.background_iou, self.hard_mining = background_iou, hard_mining
        self.suppression, self.score_threshold = parts.suppression(), score_threshold

    def _connected_head(
        self, hidden: Sequence[int], dropout: float, class_bias: Tensor, box_columns: int
    ) -> nn.Module:
        head = ConnectedHead(self.extractor, hidden, dropout, class_bias, box_columns)
        if not any(True for _ in self.neck.parameters()):  # the regions hold the classifier's own features
            head.start_from(self.backbone.published_connected_layers())
        return head

    def classes_of_rows(self) -> dict[str, Tensor]:
        rows: dict[str, Tensor] = {}
        for place, stage in self.named_modules():
            if isinstance(stage, Stage):
                labels = stage.losses.labels_of_columns(len(stage.ious))
                rows |= {f"{place}.head.{name}": labels for name in ("output.weight", "output.bias", "bias")}
                if isinstance(stage.head, VotingHead):  # each column is a run of maps in the extractor
                    for name, value in self.extractor.named_parameters(prefix="extractor"):
                        rows[name] = labels.repeat_interleave(len(value) // len(labels))
        return rows

    @property
    def proposal_count(self) -> int:
        return self.proposals.count(PROPOSALS_PER_DETECTION * max(100, self.max_dets))

    @property
    def reads_levels(self) -> bool:
        return self.proposals.learned or self.extractor.reads_levels

    def scene(self, batch: Batch, maps: Sequence[Tensor] | None = None) -> Scene:
        if maps is None:
            maps = self.neck.extract(self.backbone, batch.images, batch.sizes) if self.reads_levels else []
        return Scene(
            batch, Maps(maps, [level.stride for level in self.neck.levels]), self.backbone, self.neck
        )

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        maps = None
        if self.auxiliary:
            maps, laterals = self.neck.extract_with_auxiliary(self.backbone, batch.images, batch.sizes)
        scene, targets = self.scene(batch, maps), batch.targets
        proposed = self.proposals(batch, scene.levels, self.proposal_count, learning=True)
        pool, images = self.extractor.over(scene), torch.arange(len(batch.images), device=batch.images.device)
        regions = self.sampled(proposed.regions, pool, targets, images)
        terms = proposed.terms | self.further_terms(scene, regions)
        if self.auxiliary:
            terms["auxiliary"] = AUXILIARY_WEIGHT * self._auxiliary_term(laterals, regions, targets, images)
        for index, stage in enumerate(self.stages):
            assert isinstance(stage, Stage)
            outputs, suffix = stage(pool, regions, images), f"_{index + 1}" * (len(self.stages) > 1)
            for name, errors in stage.errors(outputs, paired(regions, targets), targets).items():
                terms[name + suffix] = 0.5**index * errors.sum() / regions.valid.sum().clamp(min=1)
            regions = stage.refined(outputs, batch.sizes)
        return terms

    def further_terms(self, scene: Scene, regions: Regions) -> dict[str, Tensor]:
        """For a subclass that learns more from the first stage's samples."""
        return {}

    @torch.no_grad()
    def sampled(self, proposals: Regions, pool: Pool, targets: Targets, images: Tensor) -> Regions:
        """The objects themselves join the proposals, so that there are positives from the first step."""
        regions = Regions(
            torch.cat([proposals.boxes, targets.boxes], 1), torch.cat([proposals.valid, targets.valid], 1)
        )
        first, pairing = self.stages[0], paired(regions, targets)
        assert isinstance(first, Stage)
        positive = pairing.overlap >= first.ious[0]
        negative = ~positive & pairing.may_be_background & (pairing.overlap >= self.background_iou)
        if self.hard_mining:
            errors = torch.stack(
                list(first.errors(first(pool, regions, images), pairing, targets).values())
            ).sum(0)
            rows, taken = highest(torch.where(positive | negative, errors.clamp(min=0), -1), self.samples)
        else:
            rows, taken = balanced_sample(positive, negative, self.samples, self.positive_share)
        return Regions.of(at_slots(regions.boxes, rows), taken)

    def _auxiliary_term(
        self, laterals: Sequence[Tensor], regions: Regions, targets: Targets, images: Tensor
    ) -> Tensor:
        """Guo et al., "AugFPN", 2020: one more head must tell the same from every lateral map, before any is merged."""
        assert self.auxiliary is not None
        pairing = paired(regions, targets)
        sums = []
        for x, level in zip(laterals, self.neck.auxiliary_levels, strict=True):
            outputs = self.auxiliary(partial(_aligned, Maps([x], [level.stride])), regions, images)
            sums += [errors.sum() for errors in self.auxiliary.errors(outputs, pairing, targets).values()]
        return torch.stack(sums).sum() / (len(laterals) * regions.valid.sum().clamp(min=1))

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        return self.detect(self.scene(batch))

    def detect(self, scene: Scene) -> list[Detections]:
        batch, pool, detections = scene.batch, self.extractor.over(scene), []
        proposals: Regions = self.proposals(batch, scene.levels, self.proposal_count, learning=False).regions
        # Image by image, since a batch's pooled regions are far larger than its maps.
        for index, size in enumerate(batch.sizes):
            found = self.candidates(pool, proposals.of_image(index), size.new_full((1,), index), size)
            rows, labels = (found.scores > self.score_threshold).nonzero().unbind(1)
            boxes = clip(found.boxes(rows, labels), size)
            visible = ~(boxes[:, 2:] - boxes[:, :2] < MIN_SIDE).any(1)
            best = Detections(boxes[visible], found.scores[rows, labels][visible], labels[visible])
            detections.append(self.suppression(best, self.score_threshold, self.max_dets))
        return detections

    def candidates(self, pool: Pool, regions: Regions, image: Tensor, size: Tensor) -> Candidates:
        scores = []
        for stage in list(self.stages) * self.repeats:
            assert isinstance(stage, Stage)
            outputs = stage(pool, regions, image)
            scores.append(stage.scores(outputs)[0])
            regions, coder = stage.refined(outputs, size[None]), stage.coder
        offsets, boxes = outputs.offsets[0], outputs.regions.boxes[0]

        def decoded(rows: Tensor, labels: Tensor) -> Tensor:
            return coder.decode(offsets[rows, labels.clamp(max=offsets.shape[1] - 1)], Grid.of(boxes[rows]))

        return Candidates(torch.stack(scores).mean(0) * outputs.regions.valid[0, :, None], decoded)


def _aligned(maps: Maps, boxes: Tensor, images: Tensor) -> list[Tensor]:
    return [maps.align(boxes, images, torch.zeros_like(images), AUXILIARY_SIZE)]


def _check(parts: Parts, head: HeadKind, ious: Sequence[float], cascade: Cascade) -> None:
    if parts.architecture["loss"].get("negatives_per_positive", "auto") != "auto":
        raise MeaninglessCombination(
            "loss.negatives_per_positive does nothing where regions are sampled; "
            "set model.positive_share or model.hard_mining instead."
        )
    if list(ious) != sorted(ious):
        raise DetlabError(f"model.ious={list(ious)} should rise, as each stage's boxes are better; sort it.")
    if len(ious) == 1 and cascade != "cascade":
        raise MeaninglessCombination(
            f"model.cascade={cascade} needs several model.ious; choose model=cascade_rcnn."
        )
    if head == "voting" and len(ious) > 1 and cascade == "cascade":
        raise MeaninglessCombination(
            "model.head=voting has no layers for a cascade's stages to own; choose another."
        )

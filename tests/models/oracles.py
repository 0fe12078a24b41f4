"""What each model would find if its network had learned just what its targets ask of it."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from detlab.models.corner.head import CornerMaps
from detlab.models.corner.saccade import CornerNetSaccade
from detlab.models.dense.detector import DenseOutputs
from detlab.models.query.set_loss import Answers, Objects


def ideal_logits(labels, class_loss):
    # A column for background comes first in cross-entropy.
    return 40.0 * (labels[..., None] == class_loss.labels_of_columns()) - 20


def ideal_dense_outputs(detector, batch):
    outputs = detector(batch)
    match = detector.match(outputs, batch.targets)
    quality = None if outputs.quality is None else 40.0 * match.positive - 20
    offsets = detector.coder.encode(match.boxes, outputs.grid)
    return DenseOutputs(ideal_logits(match.labels, detector.class_loss), offsets, quality, outputs.grid)


def ideal_answers(detector, batch):
    answers, objects = detector(batch, every_layer=False), Objects.of(batch)
    queries = detector.set_loss.match(answers, objects)[0]
    images, slots = objects.valid.nonzero().T
    labels, boxes = torch.full(answers.boxes.shape[1:3], -1), answers.boxes[0].detach()
    labels[images, queries[images, slots]] = objects.labels[images, slots]
    boxes[images, queries[images, slots]] = objects.boxes[images, slots]
    return Answers(ideal_logits(labels, detector.set_loss.class_loss)[None], boxes[None])


def ideal_corner_maps(detector, batch):
    maps, targets = detector(batch), batch.targets
    wanted = detector.wanted(maps, targets)
    embeddings, offsets = torch.zeros_like(maps.embeddings), torch.zeros_like(maps.offsets)
    images, slots = targets.valid.nonzero().T
    for kind, points in enumerate(targets.boxes.split(2, dim=-1)):
        cells = wanted.cells[kind, images, slots]
        embeddings[kind, images, cells] = 1.0 + slots
        offsets[kind, images, cells] = (points - wanted.centres[kind])[images, slots] / detector.stride
    logits = ideal_logits(wanted.classes.labels, detector.class_loss).unflatten(0, (2, -1))
    return CornerMaps(logits, embeddings, offsets, maps.shape)


def ideal_saccade(detector, batch):
    """Its views miss every object, so each must be found through its attention map, in a crop."""

    def look(seen, with_attention):
        if not with_attention:
            return ideal_corner_maps(detector, seen), []
        attention = CornerNetSaccade.look(detector, seen, True)[1]
        wanted = detector.attention_labels(attention, seen.targets)
        blind = replace(seen, targets=replace(seen.targets, valid=seen.targets.valid & False))
        return ideal_corner_maps(detector, blind), [
            40.0 * F.relu(labels + 1).view_as(logits) - 20
            for labels, logits in zip(wanted, attention, strict=True)
        ]

    detector.look = look
    return detector.predict(batch)


@torch.no_grad()
def ideal_detections(detector, batch):
    if isinstance(detector, CornerNetSaccade):
        return ideal_saccade(detector, batch)
    ideal = {"dense": ideal_dense_outputs, "query": ideal_answers, "corner": ideal_corner_maps}[
        detector.family
    ]
    return detector.detect(ideal(detector, batch), batch.sizes)

"""A contender's side of `benchmark_training.py`: it takes a step for each line of input, and answers in JSON."""

import json
import os
import resource
import sys
import time
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image

CLASSES = 80
LEARNING_RATE = 1e-6  # the weights are random, and must stay finite


class Turns:
    """`work` has the fields of the benchmark's `Work`, and the `folder` of its dataset."""

    def __init__(self) -> None:
        self.work = SimpleNamespace(**json.loads(sys.argv[1]))
        self._answers = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # whatever a library prints
        self._start = self._steps = 0
        torch.manual_seed(0)
        torch.nn.modules.module.register_module_buffer_registration_hook(_halved)

    def step_ended(self) -> None:
        """After a turn's last step, report and wait for the next. The first call only says that it is ready."""
        self._steps -= 1
        if self._steps > 0:
            return
        if self.work.device == "cuda":
            torch.cuda.synchronize()
        seconds = (time.perf_counter() - self._start) / self.work.steps
        print(json.dumps([seconds, self._peak_bytes()]), file=self._answers)
        if not sys.stdin.readline():
            os._exit(0)
        self._start, self._steps = time.perf_counter(), self.work.steps

    def _peak_bytes(self) -> int:
        if self.work.device == "cuda":  # reserved, since a CUDA graph's pool is not counted as allocated
            return torch.cuda.max_memory_reserved()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def train(self, model, prepare, loss) -> None:
        """A peer's bare loop. `prepare` turns a list of `_examples` into what `loss` takes, off the clock."""
        work, examples = self.work, _examples(self.work)
        batches = [prepare(examples[i : i + work.batch]) for i in range(0, len(examples), work.batch)]
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.SGD(trainable, LEARNING_RATE, momentum=0.9, weight_decay=1e-4)
        for number, batch in enumerate(cycle(batches)):
            with torch.autocast(work.device, torch.bfloat16, enabled=work.half):
                total = loss(batch)
            total.backward()
            optimizer.step()
            optimizer.zero_grad()
            assert number > 1 or total.isfinite(), f"The loss is {total}."
            self.step_ended()


def _halved(module: torch.nn.Module, name: str, buffer: torch.Tensor | None) -> None:
    """Frozen norms all scale by a half. timm starts some at zero, which would hand us gradients to skip."""
    if name == "weight" and buffer is not None:
        buffer.fill_(0.5)


def _examples(work: SimpleNamespace) -> list[SimpleNamespace]:
    """Each has a uint8 `image` [3, H, W], `boxes`, `labels` from 0, and for Mask R-CNN `masks`, on the device."""
    content, examples = json.loads(Path(work.folder, "train", "_annotations.coco.json").read_text()), []
    for image in content["images"]:
        objects = [each for each in content["annotations"] if each["image_id"] == image["id"]]
        boxes = torch.tensor([each["bbox"] for each in objects], dtype=torch.float32)
        boxes[:, 2:] += boxes[:, :2]
        pixels = np.array(Image.open(Path(work.folder, "train", image["file_name"])))
        tensors = {"image": torch.from_numpy(pixels).permute(2, 0, 1).contiguous(), "boxes": boxes}
        tensors["labels"] = torch.tensor([each["category_id"] - 1 for each in objects])
        if work.model == "mask_rcnn":
            tensors["masks"] = torch.zeros(len(boxes), *pixels.shape[:2], dtype=torch.uint8)
            for mask, (left, top, right, bottom) in zip(tensors["masks"], boxes.long().tolist(), strict=True):
                mask[top:bottom, left:right] = 1
        examples.append(SimpleNamespace(**{name: value.to(work.device) for name, value in tensors.items()}))
    return examples

"""Time the training step of each model, ours and the peers' taking turns.

    python scripts/benchmark_training.py [--model faster_rcnn] [--size 512 512] [--batch 4] [--precision 32|16]
        [--detectron2 PYTHON] [--mmdetection PYTHON] [KEY=VALUE ...]

Ours is the whole of `detlab train`, with any overrides given. A peer's is a bare loop over batches that are ready.
All get the same images and objects, 80 classes, frozen norms, a frozen stem and first stage, and SGD with momentum.
SSD differs: it trains the whole of VGG16, at 300 x 300. Each lives in a process of its own, so that no allocator
setting or peak memory touches another's. It needs Linux or macOS.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from contenders.turns import CLASSES
from generated import write_dataset

from detlab.inference.stopwatch import describe_device

EVERY_PEER = ("torchvision", "detectron2", "mmdetection")
PEERS = {"retinanet": EVERY_PEER, "faster_rcnn": EVERY_PEER, "detr": ("transformers",)}
PEERS |= dict.fromkeys(("mask_rcnn", "fcos", "ssd"), ("torchvision",))
INSTALLED = dict.fromkeys(("detlab", "torchvision", "transformers"), sys.executable)


@dataclass(frozen=True)
class Work:
    model: str
    device: str
    size: tuple[int, int] = (512, 512)
    batch: int = 4
    half: bool = False
    steps: int = 1  # in a turn; a GPU needs several, so that the loader's head start counts for little
    overrides: tuple[str, ...] = ()


def take_turns(work: Work, pythons: dict[str, str], rounds: int) -> dict[str, list[list[float]]]:
    """For each contender and turn, the seconds a step and the peak bytes so far."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        write_dataset(Path(folder), 8 * work.batch, work.size, CLASSES)
        arguments, processes, logs = json.dumps(asdict(work) | {"folder": folder}), {}, {}

        def answer(name: str) -> list[float]:
            if not (line := processes[name].stdout.readline()):
                raise RuntimeError(f"{name} failed:\n{Path(logs[name].name).read_text()[-2000:]}")
            return json.loads(line)

        for name in filter(pythons.get, ("detlab", *PEERS[work.model])):
            logs[name] = stack.enter_context(Path(folder, f"{name}.log").open("w"))
            process = subprocess.Popen(
                [pythons[name], "-m", f"contenders.{name}", arguments],
                **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": logs[name]},
                cwd=Path(__file__).parent,
                env=os.environ | {"HF_HUB_OFFLINE": "1"},
            )
            processes[name] = stack.enter_context(process)
            answer(name)  # after a first step
        turns: dict[str, list[list[float]]] = {name: [] for name in processes}
        for _ in range(rounds):
            for name, process in processes.items():
                os.write(process.stdin.fileno(), b"\n")
                turns[name].append(answer(name))
        return turns


def compare(work: Work, rounds: int, pythons: dict[str, str] = INSTALLED) -> None:
    warm_up = int(work.device == "cuda")
    turns = take_turns(work, pythons, warm_up + rounds)
    device, precision = describe_device(torch.device(work.device)), "bf16" if work.half else "float32"
    print(f"{work.model}: {device}, {precision}, {work.batch} images of {work.size}", *work.overrides)
    medians, peaks = {}, {}
    for name, measured in turns.items():
        seconds = [turn[0] for turn in measured[warm_up:]]
        medians[name], peaks[name] = statistics.median(seconds), measured[-1][1]
        spread = f"{min(seconds):.4g} to {max(seconds):.4g}"
        print(f"  {name:13}{medians[name]:.4g} s a step ({spread}), peak memory {peaks[name] / 1e9:.2f} GB")
    best = min(set(medians) - {"detlab"}, key=medians.__getitem__)
    speed, memory = medians[best] / medians["detlab"], peaks["detlab"] / peaks[best]
    print(f"  {speed:.2f} times as fast as {best}, in {memory:.2f} times its memory", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cpu", "cuda"]
    )
    parser.add_argument(
        "--size", type=int, nargs=2, default=Work.size, help="height and width, multiples of 32"
    )
    parser.add_argument("--model", choices=PEERS, action="append", help="by default every one")
    parser.add_argument("--batch", type=int, default=Work.batch)
    parser.add_argument("--precision", type=int, default=32, choices=[32, 16])
    parser.add_argument("--rounds", type=int, default=5)
    for peer in EVERY_PEER[1:]:
        parser.add_argument(
            f"--{peer}", type=os.path.abspath, help="the Python of an environment that has it"
        )
    parser.add_argument("overrides", nargs="*", help="for detlab, such as trainer.compile=true")
    options = parser.parse_args()
    pythons = INSTALLED | {peer: getattr(options, peer) for peer in EVERY_PEER[1:]}
    for model in options.model or PEERS:
        size = (300, 300) if model == "ssd" else tuple(options.size)
        steps = 50 if options.device == "cuda" else 1
        work = Work(
            model, options.device, size, options.batch, options.precision == 16, steps, options.overrides
        )
        compare(work, options.rounds, pythons)


if __name__ == "__main__":
    main()

"""Check detlab on a GPU in under 8 minutes, with no network and no dataset.

    python scripts/gpu_check.py

It compares CUDA's results with the CPU's, counts the times a training step makes the host wait, trains on shapes
in mixed precision, runs a model of each family, and times the step against the peers'.
`--device cpu` rehearses the script without a GPU.
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import torch
from benchmark_training import Work, compare, random_batch, varied_detector

from detlab.inference.stopwatch import describe_device
from detlab.ops.tuning import half_precision
from detlab.training.optimizers import build_optimizer, guard_step
from detlab.training.schedule import Schedule

# Ties at ReLUs fall either way with rounding, so gradients are compared as one vector, and more loosely.
TOLERANCE = {"logits": 1e-4, "offsets": 1e-4, "loss": 1e-4, "scores": 1e-4, "gradient": 1e-2}
FAMILIES = (
    "yolov5",
    "centernet",
    "rfcn",
    "cascade_mask_rcnn",
    "cornernet",
    "cornernet_saccade",
    "detr",
    "rtdetr",
)
TIMED = ("retinanet", "faster_rcnn", "detr")
WANTED_AP50 = 0.5  # from random weights, since ImageNet's would need the network


def agrees_with_the_cpu(device: str, _: argparse.Namespace) -> str:
    torch.backends.cudnn.allow_tf32 = False
    on_cpu, batch = varied_detector(), random_batch(Work("cpu", 2, (256, 320)), seed=0)
    on_cpu.score_threshold = 0.0
    results = []
    for detector, where in ((copy.deepcopy(on_cpu), device), (on_cpu, "cpu")):
        detector, moved = detector.to(where), batch.to(where)
        outputs, loss = detector(moved), sum(detector.loss(moved).values())
        loss.backward()
        gradient = torch.cat([p.grad.flatten() for p in detector.parameters() if p.requires_grad])
        scores = detector.predict(moved)[0].scores[:10]
        results.append(
            dict(zip(TOLERANCE, (outputs.logits, outputs.offsets, loss, scores, gradient), strict=True))
        )
    torch.backends.cudnn.allow_tf32 = True
    actual, expected = results
    errors = {
        name: float((actual[name].cpu() - value).norm() / value.norm()) for name, value in expected.items()
    }
    report = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    assert all(errors[name] <= limit for name, limit in TOLERANCE.items()), report
    return f"relative errors: {report}"


def never_waits(device: str, _: argparse.Namespace) -> str:
    detector, batch = (
        varied_detector().to(device),
        random_batch(Work(device, 2, (256, 320)), seed=0).to(device),
    )
    optimizer = build_optimizer(detector, Schedule(lr=1e-6))

    def step() -> None:
        with torch.autocast(device, half_precision(device) or torch.bfloat16, enabled=device == "cuda"):
            loss = sum(detector.loss(batch).values())
        loss.backward()
        guard_step(optimizer, max_norm=10.0, loss_scale=1.0)
        optimizer.step()
        optimizer.zero_grad()

    step()  # the first one builds the optimiser's state
    if device != "cuda":
        return "not counted, since only a GPU can be waited for"
    with warnings.catch_warnings(record=True) as caught:
        torch.cuda.set_sync_debug_mode("warn")
        warnings.simplefilter("always")
        step()
        torch.cuda.set_sync_debug_mode("default")
    waits = [f"{w.filename}:{w.lineno}" for w in caught if "called a synchronizing" in str(w.message)]
    assert not waits, f"{len(waits)} waits, at {', '.join(sorted(set(waits)))}"
    return "0 waits in a training step"


def learns_shapes(device: str, arguments: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [
            *("backbone=resnet18", "backbone.pretrained=false", "logger=none", "data.batch_size=16"),
            *(f"time={arguments.time}", f"trainer.accelerator={device}", f"hydra.run.dir={folder}"),
        ]
        subprocess.run([sys.executable, "-m", "detlab", "train", *overrides], check=True)
        results = json.loads((Path(folder) / "results.json").read_text())
    precision = results["timing"]["precision"]
    report = (
        f"AP50 {results['AP50']:.3f} after {results['steps']} steps in {precision}, {results['fps']:.0f} FPS"
    )
    assert device != "cuda" or (results["AP50"] >= WANTED_AP50 and precision != "float32"), report
    return report


def every_family_runs(device: str, _: argparse.Namespace) -> str:
    """Each takes 30 steps in mixed precision, and must then score the same there as on the CPU."""

    def run(model: str) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            words = "backbone=resnet18", "backbone.pretrained=false", "logger=none", "data.val_images=16"
            steps = f"trainer.max_steps={30 if device == 'cuda' else 1}"
            commands = [("train", f"model={model}", *words, steps, f"trainer.accelerator={device}")]
            commands += [
                (
                    "eval",
                    f"weights={folder}/0",
                    "report=false",
                    "trainer.precision=32",
                    f"trainer.accelerator={where}",
                )
                for where in (device, "cpu")
            ]
            for number, command in enumerate(commands):
                program = (
                    sys.executable,
                    "-m",
                    "detlab",
                    *command,
                    "data.workers=0",
                    f"hydra.run.dir={folder}/{number}",
                )
                done = subprocess.run(
                    program, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "2"}
                )
                if done.returncode:
                    return f"{model}: {done.stderr.strip().splitlines()[-1]}"
            there, here = (
                json.loads(Path(folder, name, "results.json").read_text())["AR100"] for name in "12"
            )
            return (
                None
                if abs(there - here) <= 0.02
                else f"{model}: AR100 {there:.3f}, and {here:.3f} on the CPU"
            )

    with ThreadPoolExecutor(max(1, (os.process_cpu_count() or 1) // 2)) as pool:
        failures = list(filter(None, pool.map(run, FAMILIES)))
    assert not failures, "; ".join(failures)
    return ", ".join(FAMILIES)


def benchmark(device: str, _: argparse.Namespace) -> str:
    if device == "cuda":
        for model, half in product(TIMED, (False, True)):
            compare(Work(device, 4, (800, 1344), half, model), rounds=20, warm_up=10)
    else:
        for model in TIMED:
            compare(Work(device, 1, (128, 128), model=model), rounds=1, warm_up=1)
    return "see the figures above"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--time", default="90s", help="how long to train on shapes")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU here; --device cpu rehearses the script without one.")
    print(f"{describe_device(torch.device(arguments.device))}, PyTorch {torch.__version__}")

    checks: list[Callable[[str, argparse.Namespace], str]] = [
        agrees_with_the_cpu,
        never_waits,
        learns_shapes,
        every_family_runs,
        benchmark,
    ]
    lines = []
    for check in checks:
        start = time.perf_counter()
        try:
            verdict = f"ok      {check.__name__}: {check(arguments.device, arguments)}"
        except Exception as error:  # the other checks are still worth their minutes
            verdict = f"FAILED  {check.__name__}: {error!r}"
        lines.append(f"{verdict} ({time.perf_counter() - start:.0f} s)")
        print(lines[-1], flush=True)
    print("", *lines, sep="\n")
    sys.exit(any(line.startswith("FAILED") for line in lines))


if __name__ == "__main__":
    main()

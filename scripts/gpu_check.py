"""Check detlab on a GPU, with no network and no dataset.

    python scripts/gpu_check.py [CHECK ...] [--model NAME ...]

It compares CUDA's results with the CPU's, counts the times a training step makes the host wait, trains on shapes
in mixed precision, runs every family plainly and compiled, and times the step against the peers'.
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
from pathlib import Path
from statistics import mean

import torch
from benchmark_training import Work, compare
from generated import write_dataset
from words import detector_of

from detlab.datamodules.base import DetectionDataModule
from detlab.inference.stopwatch import describe_device
from detlab.models.detector import Detector
from detlab.ops.tuning import half_precision
from detlab.runs import RunFolder
from detlab.structures import Batch
from detlab.training.optimizers import build_optimizer, guard_step
from detlab.training.schedule import Schedule

# Ties at ReLUs fall either way with rounding, so gradients are compared as one vector, and more loosely.
TOLERANCE = {"logits": 1e-4, "offsets": 1e-4, "loss": 1e-4, "scores": 1e-4, "gradient": 1e-2}
FAMILIES = (
    *("retinanet", "ssd", "fcos", "efficientdet", "centernet", "yolov1", "yolov3", "yolov5", "compact"),
    *("rfcn", "cascade_mask_rcnn", "detectors", "cornernet", "cornernet_saccade", "detr", "rtdetr"),
)
COMPILED = ("compact", "centernet", "mask_rcnn", "cornernet", "detr")
TIMED = ("retinanet", "faster_rcnn")
SMALL = ("backbone=resnet18", "backbone.pretrained=false", "logger=none", "data.val_images=16")
WANTED_AP50 = 0.5  # from random weights, since ImageNet's would need the network


def retinanet_and_batch() -> tuple[Detector, Batch]:
    detector = detector_of(80, "model=retinanet", "backbone.norm=frozen", "model.score_threshold=0")
    for name, value in detector.named_buffers():  # timm starts each residual branch at zero
        if name.endswith("norm.weight"):
            value.fill_(0.5)
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Path(folder), 16, (256, 320), 80)
        data = DetectionDataModule(root=folder, size=320, batch_size=2, workers=0)
        data.setup("fit")
        return detector, next(iter(data.train_dataloader()))


def detlab(folder: Path, *words: str) -> RunFolder:
    program = [sys.executable, "-m", "detlab", *words, f"hydra.run.dir='{folder}'"]
    done = subprocess.run(program, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert done.returncode == 0, done.stderr[-1500:]
    return RunFolder(folder)


def results_of(run: RunFolder) -> dict:
    return json.loads((run.path / "results.json").read_text())


def for_each(models: tuple[str, ...], check: Callable[[str, Path], str]) -> str:
    def attempt(model: str) -> tuple[bool, str]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                return True, f"\n  {model}: {check(model, Path(folder))}"
            except AssertionError as error:
                return False, f"\n  {model} FAILED: {error}"

    with ThreadPoolExecutor(os.process_cpu_count() or 1) as pool:
        passed, reports = zip(*pool.map(attempt, models), strict=True)
    assert all(passed), "".join(reports)
    return "".join(reports)


def agrees_with_the_cpu(device: str, _: argparse.Namespace) -> str:
    torch.backends.cudnn.allow_tf32 = False
    on_cpu, batch = retinanet_and_batch()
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
    actual, expected = ({name: value.detach() for name, value in each.items()} for each in results)
    errors = {
        name: float((actual[name].cpu() - value).norm() / value.norm()) for name, value in expected.items()
    }
    report = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    assert all(errors[name] <= limit for name, limit in TOLERANCE.items()), report
    return f"relative errors: {report}"


def never_waits(device: str, _: argparse.Namespace) -> str:
    detector, batch = (each.to(device) for each in retinanet_and_batch())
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


def learns_shapes(device: str, options: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        words = *SMALL[:3], "data.batch_size=auto", f"time={options.time}", f"trainer.accelerator={device}"
        results = results_of(detlab(Path(folder), "train", *words))
    precision = results["timing"]["precision"]
    report = (
        f"AP50 {results['AP50']:.3f} after {results['steps']} steps in {precision}, {results['fps']:.0f} FPS"
    )
    assert device != "cuda" or (results["AP50"] >= WANTED_AP50 and precision != "float32"), report
    return report


def every_family_runs(device: str, options: argparse.Namespace) -> str:
    """Each trains briefly with activation checkpointing, and must then score the same there as on the CPU."""

    def check(model: str, folder: Path) -> str:
        steps = f"trainer.max_steps={30 if device == 'cuda' else 1}", "trainer.activation_checkpointing=true"
        words = f"model={model}", *SMALL, *steps, f"trainer.accelerator={device}", "data.workers=0"
        run = detlab(folder / "run", "train", *words)
        words = "eval", f"weights='{run.path}'", "report=false", "trainer.precision=32", "data.workers=0"
        there, here = (
            results_of(detlab(folder / str(number), *words, f"trainer.accelerator={where}"))["AR100"]
            for number, where in enumerate((device, "cpu"))
        )
        report = f"AR100 {there:.3f}, and {here:.3f} on the CPU"
        assert abs(there - here) <= 0.02, report
        return report

    return for_each(options.model or FAMILIES, check)


def compiled_learns_the_same(device: str, options: argparse.Namespace) -> str:
    def check(model: str, folder: Path) -> str:
        steps = f"trainer.max_steps={100 if device == 'cuda' else 2}", "trainer.check_val_every_n_epoch=1000"
        words = "train", f"model={model}", *SMALL, *steps, f"trainer.accelerator={device}", "data.workers=1"
        runs = [detlab(folder / choice, *words, f"trainer.compile={choice}") for choice in ("false", "true")]
        plain, compiled = (
            mean([row["train/loss"] for row in run.read_history() if "train/loss" in row][-4:])
            for run in runs
        )
        seconds = " and ".join(f"{results_of(run)['train_seconds']:.0f}" for run in runs)
        report = f"loss {plain:.3f}, and {compiled:.3f} compiled, in {seconds} s"
        assert abs(compiled - plain) <= 0.1 * plain, report
        return report

    return for_each(options.model or COMPILED, check)


def benchmark(device: str, options: argparse.Namespace) -> str:
    for model in options.model or TIMED:
        if device == "cpu":
            compare(Work(model, device, (128, 128), batch=1), rounds=1)
            continue
        for compiled in ("false", "true"):
            compare(Work(model, device, (800, 1344), 4, True, 50, (f"trainer.compile={compiled}",)), rounds=3)
    return "see the figures above"


CHECKS = {
    check.__name__: check
    for check in (
        *(agrees_with_the_cpu, never_waits, learns_shapes),
        *(every_family_runs, compiled_learns_the_same, benchmark),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="*", choices=CHECKS, help="by default every one")
    parser.add_argument("--model", nargs="+", help="in place of the checks' own lists")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--time", default="90s", help="how long to train on shapes")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU here; --device cpu rehearses the script without one.")
    print(f"{describe_device(torch.device(options.device))}, PyTorch {torch.__version__}")

    failed = []
    for name in options.checks or CHECKS:
        start = time.perf_counter()
        try:
            verdict, report = "ok", CHECKS[name](options.device, options)
        except Exception as error:  # the other checks are still worth their minutes
            verdict, report = "FAILED", f"{type(error).__name__}: {error}"
            failed.append(name)
        print(f"{verdict:8}{name} ({time.perf_counter() - start:.0f} s): {report}", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()

"""Time the training step and the prediction of trained runs, on their own data, beside their arithmetic.

    python scripts/benchmark_models.py outputs/SWEEP/*/

A model whose GFLOP/s lies far below the others' is losing time outside its convolutions. Weights must be trained,
since random ones flood NMS.
"""

import argparse
from itertools import islice
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from detlab.datamodules.base import DetectionDataModule
from detlab.inference.measure import measure_cost
from detlab.inference.stopwatch import describe_device, time_calls
from detlab.ops.fast_path import fast_path
from detlab.ops.tuning import half_precision, tune_process
from detlab.structures import Batch
from detlab.training.optimizers import build_optimizer, guard_step
from detlab.training.schedule import Schedule
from detlab.weights.checkpoint import Checkpoint


def measure(run: Path, device: torch.device) -> str:
    checkpoint, half = Checkpoint.load(run), half_precision(device.type)
    data = DetectionDataModule(**checkpoint.data | {"workers": 0})
    data.read_splits()
    detector = checkpoint.detector()
    data.find_proposals(detector, training=True)
    if detector.predicts_masks:
        data.ask_for_masks()
    cost = measure_cost(detector, data.val, data.settings.resize_rule, device, half)
    optimizer = build_optimizer(detector.train(), Schedule(lr=1e-7))

    def step(batch: Batch) -> None:
        with torch.autocast(device.type, half, enabled=half is not None):
            loss = sum(detector.loss(batch).values())
        loss.backward()
        guard_step(optimizer, max_norm=10.0, loss_scale=1.0)
        optimizer.step()
        optimizer.zero_grad()

    batches = [batch.to(device) for batch in islice(data.train_dataloader(), 8)]
    step_ms = time_calls(step, batches, device).latency_ms
    # Counted on the forward pass, since torch's counter takes a depthwise convolution's backward for a dense one's.
    with fast_path(False), torch.no_grad(), FlopCounterMode(display=False) as counter:
        detector.loss(batches[0])
    step_rate, rate = counter.get_total_flops() / 1e6 / step_ms, 1000 * cost["gflops"] / cost["latency_ms"]
    return f"{cost['gflops']:7.1f} {step_ms:8.0f} {step_rate:8.0f} {cost['latency_ms']:11.1f} {rate:8.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=Path)
    runs = parser.parse_args().runs
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    tune_process()
    width = max(len(run.name) for run in runs)
    print(f"{describe_device(device)}; both rates are of the forward pass's GFLOPs")
    print(f"{'':{width}}  GFLOPs  step ms  GFLOP/s  predict ms  GFLOP/s")
    for run in runs:
        print(f"{run.name:{width}} {measure(run, device)}", flush=True)


if __name__ == "__main__":
    main()

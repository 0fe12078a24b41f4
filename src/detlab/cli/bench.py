"""usage: detlab bench weights=RUN|EXPORT [data.root=PATH] [KEY=VALUE ...]

Time prediction on this machine, on validation images: latency, throughput, and where the time goes.
`detlab bench --cfg job` shows every setting.
"""

from collections.abc import Sequence
from typing import Any

from detlab.cli.compose import run_with_hydra
from detlab.cli.console import print_table, short
from detlab.runs import RunFolder
from detlab.sweeps.jobs import require_no_run, require_values, run_rank


def main(arguments: Sequence[str]) -> None:
    run_with_hydra("bench", arguments, _bench)


def _bench(config: dict[str, Any], run: RunFolder) -> None:
    require_values(config, weights="outputs/RUN")
    require_no_run(run)
    results = run_rank(config, run)
    timing, (height, width) = results["timing"], results["timing"]["input_size"]
    print(f"\n{timing['runtime']} in {timing['precision']} on {timing['device']}, at {width} x {height}:\n")
    print_table(["stage", "ms"], [[name, f"{ms:.1f}"] for name, ms in results["stages_ms"].items()])
    peaks = {"peak_memory_mb": "of memory", "peak_gpu_memory_mb": "on the GPU"}
    print(
        f"\n  From pixels to boxes: {results['latency_ms']:.1f} ms ({results['fps']:.1f} FPS), "
        f"and {timing['p95_ms']:.1f} ms at the 95th percentile"
        f"\n  From files, in a stream: {results['throughput']:.1f} images a second"
        f"\n  {results['params'] / 1e6:.1f}M parameters, {results['gflops']:.1f} GFLOPs"
        + "".join(f", {results[key]:,.0f} MB {where}" for key, where in peaks.items() if key in results)
        + f"\n\nIn {short(run.path)}: results.json."
    )

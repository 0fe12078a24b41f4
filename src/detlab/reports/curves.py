"""A run's learning curves as one picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from detlab.files import atomic_write

SHOWN = ("mAP", "AP50", "AP75", "mask/mAP")
NOT_LOSSES = ("train/lr", "train/gradient_norm", "train/skipped_steps")


def draw_curves(history: Sequence[Mapping[str, float]], metric: str, path: Path) -> None:
    from matplotlib.figure import Figure

    logged = dict.fromkeys(key for row in history for key in row)
    panels = {
        "Training loss": [key for key in logged if key.startswith("train/") and key not in NOT_LOSSES],
        "Validation": [key for name in dict.fromkeys([metric, *SHOWN]) if (key := f"val/{name}") in logged],
        "Learning rate": ["train/lr"],
    }
    if "train/lr" not in logged:
        del panels["Learning rate"]
    figure = Figure(figsize=(4 * len(panels), 3.6), layout="constrained")
    for axes, (title, keys) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for key in keys:
            rows = [row for row in history if key in row]
            marker = "o" if len(rows) <= 20 else None
            label = key.partition("/")[2]
            axes.plot(
                [row["epoch"] for row in rows], [row[key] for row in rows], marker=marker, ms=4, label=label
            )
        axes.set(title=title, xlabel="epoch")
        axes.set_ylim(0, 1.02 if title == "Validation" else None)
        axes.grid(alpha=0.3)
        if keys and title != "Learning rate":
            axes.legend()
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)

"""usage: detlab predict weights=RUN source=IMAGE|FOLDER|PATTERN|VIDEO [KEY=VALUE ...]

Find objects in new images and videos. Writes predictions.json, and drawn copies in pictures/.

  detlab predict weights=outputs/RUN source=photos
  detlab predict weights=outputs/RUN 'source=photos/**/*.jpg' recall=0.95 labels=yolo
  detlab predict weights=outputs/RUN source=aerial.tif tile=640

Each class's threshold is the one that gave the best F1 in validation. `detlab predict --cfg job` shows every setting.
"""

from collections.abc import Sequence
from typing import Any

from detlab.cli.compose import run_with_hydra
from detlab.cli.console import MOST_CLASSES, print_table, short
from detlab.errors import DetlabError
from detlab.runs import RunFolder
from detlab.sweeps.jobs import require_no_run, require_unused, require_values, run_rank


def main(arguments: Sequence[str]) -> None:
    run_with_hydra("predict", arguments, _predict)


def _predict(config: dict[str, Any], run: RunFolder) -> None:
    require_values(config, weights="outputs/RUN", source="IMAGE, FOLDER or VIDEO")
    require_no_run(run)
    # They may be this very run's input, or labels that have been corrected since.
    require_unused(run.predictions, run.pictures, run.dataset)
    results = run_rank(config, run)
    _print_summary(results, run)
    if unreadable := len(results["unreadable"]):
        raise DetlabError(
            f"{unreadable} of {results['files']} files could not be read; they are named above."
        )


def _print_summary(results: dict[str, Any], run: RunFolder) -> None:
    images, counts = results["images"], results["per_class_detections"]
    print(
        f"\n{results['detections']:,} detections in {images:,} image{'s' * (images != 1)}, "
        f"in {results['seconds']:.1f} s.\n"
    )
    names = (
        sorted(filter(counts.get, counts), key=counts.get, reverse=True)[:MOST_CLASSES] or list(counts)[:3]
    )
    rows = [[name, f"{counts[name]:,}", f"{results['thresholds'][name]:.3f}"] for name in names]
    print_table(["class", "found", "threshold"], rows)
    folders = "".join(f", {path.name}/" for path in (run.pictures, run.dataset) if path.exists())
    print(f"\nIn {short(run.path)}: results.json, predictions.json{folders}.")

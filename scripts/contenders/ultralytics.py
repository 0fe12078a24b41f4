"""Ultralytics against the clock: `python -m contenders.ultralytics FOLDER MODEL SIZE SECONDS SEED`.

FOLDER has a dataset in YOLO's format. It gains `predictions.json`, the best weights' on the validation split.
"""

import json
import os
import sys
from pathlib import Path

folder, network, (size, seconds, seed) = Path(sys.argv[1]), sys.argv[2], map(int, sys.argv[3:])
# Set before the import, which would otherwise look up hosts, report usage and keep to one thread.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(folder))
os.environ["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS") or str(os.cpu_count())

import torch  # noqa: E402
from ultralytics import YOLO, settings  # noqa: E402

settings.update(sync=False, wandb=False, raytune=False)
model, threads = YOLO(network), torch.get_num_threads()
model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))  # it would leave a core idle
options = {"imgsz": size, "batch": 8, "seed": seed, "device": "cpu", "amp": False, "plots": False}
model.train(data=folder / "data.yaml", time=seconds / 3600, project=folder, **options)
found = [
    {"image_id": Path(result.path).stem, "category_id": result.names[int(label)], "score": score}
    | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
    for result in model.predict(folder / "images/val", imgsz=size, conf=0.001, max_det=100, verbose=False)
    for x1, y1, x2, y2, score, label in result.boxes.data.tolist()
]
(folder / "predictions.json").write_text(json.dumps(found))

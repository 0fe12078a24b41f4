import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detlab.reports import progress
from tests.commands import detlab
from tests.data.writers import Sample, write_coco, write_yolo
from tests.in_process import command

ODD = "<b>猫</b>"
SPLITS = {
    "train": [
        Sample("a", 64, 128, (("car", (0, 0, 16, 16)), (ODD, (40, 10, 72, 42)), ("car", (90, 9, 90, 30)))),
        Sample("b", 64, 128, ()),
    ],
    "val": [Sample("c", 64, 128, (("car", (0, 0, 64, 64)),))],
}


def check(folder, *overrides, status=0):
    output = command("check", *overrides, f"hydra.run.dir={folder}", status=status)
    return output, json.loads((folder / "results.json").read_bytes())


def test_results_summary_page_and_sheet(tmp_path):
    write_coco(tmp_path / "data", SPLITS)
    output, results = check(tmp_path / "out", f"data.root={tmp_path / 'data'}", "data.size=256")
    assert (results["status"], results["choices"]) == ("finished", {"data": "coco"})
    assert results["classes"] == ["person", "car", "bicycle", ODD]
    assert results["splits"] == {"train2017": {"images": 2, "boxes": 3}, "val2017": {"images": 1, "boxes": 1}}
    assert results["empty_images"] == {"train2017": 1, "val2017": 0}
    assert results["per_class"]["car"] == {"train2017": 2, "val2017": 1}
    assert [results["box_sizes"][where]["p50"] for where in ("labelled", "input")] == [32, 64]
    assert [problem["kind"] for problem in results["problems"]] == [
        "broken_box",
        "absent_class",
        "unused_class",
    ]
    assert set(results["problems"][0]) == {"kind", "file", "message"}
    assert Path(results["problems"][0]["file"]) == tmp_path / "data/train2017/a.jpg"
    assert f"broken_box (1): {results['problems'][0]['message']}" in output

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ODD not in page
    assert "&lt;b&gt;猫&lt;/b&gt;" in page
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/jpeg"] * 2
    with Image.open(tmp_path / "out/contact_sheet.jpg") as sheet:
        red, green, _ = np.asarray(sheet, int).transpose(2, 0, 1)
    assert (green - red > 150).sum() == pytest.approx((16**2 + 64**2) * 3**2, rel=0.15)  # the two cars


def test_a_corrected_label_of_the_same_length_is_seen(tmp_path):
    write_yolo(tmp_path / "data", SPLITS)
    label = tmp_path / "data/labels/val/c.txt"
    assert check(tmp_path / "out", f"data.root={tmp_path / 'data'}")[1]["per_class"]["person"]["val"] == 0
    before = label.stat()
    label.write_text("0" + label.read_text()[1:])
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert check(tmp_path / "out", f"data.root={tmp_path / 'data'}")[1]["per_class"]["person"]["val"] == 1


def test_run_from_within_the_dataset_it_writes_elsewhere_and_loads_no_torch(tmp_path):
    write_yolo(root := tmp_path / "data", SPLITS)
    (root / "home").mkdir()
    before = sorted(root.rglob("*"))
    output = detlab(root, "check", "data.root=.", TMPDIR=tmp_path, PYTHONPROFILEIMPORTTIME=1)
    assert sorted(root.rglob("*")) == before
    (report,) = tmp_path.glob("*/report.html")
    assert str(report.parent) in output
    assert " numpy\n" in output
    assert " torch\n" not in output


def test_a_dataset_without_boxes_or_readable_images_still_gets_its_page(tmp_path):
    write_coco(tmp_path / "data", {"train": SPLITS["train"][1:]})
    (tmp_path / "data/train2017/b.jpg").write_bytes(b"")
    output, results = check(tmp_path / "out", "data=coco", f"data.root={tmp_path / 'data'}")
    assert results["box_sizes"] == {"labelled": {}, "input": {}}
    assert results["problems"][0]["kind"] == "unreadable_image"
    assert output.endswith("report.html and results.json.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_not_unicode_is_reported(tmp_path):
    write_yolo(tmp_path / "data", SPLITS)
    (tmp_path / "data/images/val" / os.fsdecode(b"caf\xe9.jpg")).write_bytes(b"")
    _, results = check(tmp_path / "out", f"data.root={tmp_path / 'data'}")
    assert results["problems"][0]["file"].endswith("caf\\udce9.jpg")


def test_a_split_without_labels_lacks_no_class(tmp_path):
    write_coco(tmp_path / "data", {"train": SPLITS["val"], "test": SPLITS["train"][1:]})
    _, results = check(tmp_path / "out", f"data.root={tmp_path / 'data'}", "data.size=[128,256]")
    assert results["splits"]["test2017"] == {"images": 1, "boxes": 0}
    assert [problem["kind"] for problem in results["problems"]] == ["unused_class"]
    assert "no labels" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_only_a_folder_with_nothing_to_read_fails(tmp_path):
    output, results = check(tmp_path / "out", f"data.root={tmp_path}", status=1)
    assert "holds no labels in a known format" in output
    assert results["status"] == "failed"


@pytest.mark.parametrize(
    ("setting", "message"),
    [("data.limit_train=5", "does nothing in a check"), ("maxdets=5", "did you mean 'max_dets'?")],
)
def test_no_setting_is_ignored(tmp_path, setting, message):
    assert message in command("check", "data=shapes", setting, f"hydra.run.dir={tmp_path}", status=1)


def test_progress_comes_as_lines_where_there_is_no_terminal(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    output, _ = check(tmp_path, "data=shapes", "data.train_images=24", "data.val_images=8")
    assert output.startswith(" 50%  Decoding images\n100%  Decoding images\n")

"""`detlab predict`, and the same searches in `detlab eval`."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import detlab
from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.inference.sources import find_inputs
from detlab.runs import RunFolder
from tests.in_process import command


@pytest.fixture
def predict(by_heart, tmp_path):
    def run(source, *words, status=0, folder=tmp_path / "out"):
        arguments = f"weights={by_heart[0].path}", f"source={source}", f"hydra.run.dir={folder}"
        return RunFolder(folder), command("predict", *arguments, *words, status=status)

    return run


@pytest.fixture
def photos(by_heart, tmp_path):
    for path, name in zip(by_heart[1], ("a/same.png", "b/same.png", "b/SAME.bmp", "né [1].png"), strict=True):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def rows_of(run):
    return json.loads(run.predictions.read_text())


def write_video(path, images, degrees=0, mirrored=False, options=None):
    """Losslessly, at times that grow further apart, and stored turned as a phone would."""
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream("libx264rgb", 10, {"crf": "0"})
        stored = [
            np.ascontiguousarray(np.rot90(image[:, :: 1 - 2 * mirrored], -degrees // 90)) for image in images
        ]
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *stored[0].shape[:2], "rgb24"
        stream.set_display_rotation(degrees, hflip=mirrored)
        for index, image in enumerate(stored):
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts, frame.time_base = index**2, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_a_folder_gives_each_file_its_own_picture_and_the_predictors_detections(predict, photos, by_heart):
    run, _ = predict(photos)
    assert len({path.name.casefold() for path in run.pictures.iterdir()}) == 4
    predictor, rows = detlab.load(by_heart[0].path), rows_of(run)
    assert len(rows) == run.read_results()["detections"] > 3
    for path in photos.rglob("*.*"):
        own, result = [row for row in rows if photos / row["file_name"] == path], predictor(path)
        assert [row["category_id"] for row in own] == [predictor.classes.ids[k] for k in result.labels]
        starts = np.reshape([row["bbox"][:2] for row in own], (-1, 2))
        np.testing.assert_allclose(starts, result.boxes[:, :2], atol=0.01)


def test_patterns_and_names_that_look_like_them(photos):
    def found(source):
        return [file.name for file in find_inputs(str(photos / source))]

    assert found("**/*.png") == ["a_same.png", "b_same.png", "né [1]"]
    assert found("né [1].png") == ["né [1]"]
    assert found("a/*") == ["same"]


def test_an_unreadable_file_is_named_and_counted_and_the_rest_is_done(predict, photos):
    (photos / "a/broken.jpg").write_bytes(b"no image")
    (photos / "a/broken.mp4").write_bytes(b"no video")
    (photos / "notes.txt").write_text("neither")
    run, printed = predict(photos, status=1)
    assert "broken.jpg can't be read" in printed
    assert "broken.mp4 can't be read" in printed
    assert "2 of 6 files could not be read" in printed
    assert (run.read_results()["images"], len(list(run.pictures.iterdir()))) == (4, 4)


def test_output_neither_overwrites_nor_becomes_input(predict, photos):
    run, _ = predict(photos, folder=photos / "outputs/first")
    before = {path: path.read_bytes() for path in run.path.rglob("*.*")}
    assert "would be overwritten" in predict(run.pictures, folder=run.path, status=1)[1]
    assert before == {path: path.read_bytes() for path in run.path.rglob("*.*")}
    assert predict(photos, folder=photos / "outputs/second")[0].read_results()["files"] == 4


@pytest.mark.parametrize(("source", "message"), [("nowhere", "does not exist"), ("", "holds no images")])
def test_a_source_without_images_is_refused(predict, tmp_path, source, message):
    assert message in predict(tmp_path / source, status=1)[1]


@pytest.mark.parametrize(("degrees", "mirrored"), [(0, False), (-90, False), (180, False), (0, True)])
def test_a_video_is_searched_upright_and_drawn_with_its_own_times(
    predict, by_heart, tmp_path, degrees, mirrored
):
    images = [np.asarray(Image.open(path).convert("RGB").resize((64, 48))) for path in by_heart[1]]
    write_video(tmp_path / "clip.mp4", images, degrees, mirrored)
    run, _ = predict(tmp_path / "clip.mp4", "threshold=0.1")
    expected = detlab.load(by_heart[0].path, threshold=0.1)(images)
    times = [(index, index**2 / 10) for index, result in enumerate(expected) for _ in result.scores]
    assert [(row["frame"], row["seconds"]) for row in rows_of(run)] == times != []
    scores = np.concatenate([result.scores for result in expected])
    np.testing.assert_allclose([row["score"] for row in rows_of(run)], scores, atol=1e-4)
    with av.open(str(run.pictures / "clip.mp4")) as drawn:
        frames = list(drawn.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.4, 0.9])
    assert frames[0].width > frames[0].height


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_a_video_that_is_cut_short_keeps_its_first_frames_and_says_so(predict, tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 255, (12, 48, 64, 3), np.uint8)
    write_video(path := tmp_path / name, noise, options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    run, printed = predict(path, status=1)
    assert "The video" in printed
    assert 0 < run.read_results()["images"] < 12


def test_a_damaged_frame_does_not_lose_the_later_ones(predict, tmp_path):
    write_video(
        path := tmp_path / "clip.mp4", np.random.default_rng(0).integers(0, 255, (12, 48, 64, 3), np.uint8)
    )
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux(video=0)][3]
    path.write_bytes(path.read_bytes()[:start] + b"\xff" * 8 + path.read_bytes()[start + 8 :])
    run, printed = predict(path, status=1)
    assert "is damaged" in printed
    assert run.read_results()["images"] >= 10


@pytest.mark.parametrize(("form", "tolerance"), [("coco", 0.01), ("yolo", 0.01), ("voc", 0.51)])
def test_labels_read_back_as_a_dataset(predict, photos, by_heart, form, tolerance):
    write_video(photos / "clip.mp4", [np.asarray(Image.open(by_heart[1][0]).convert("RGB").resize((64, 48)))])
    run, _ = predict(photos, f"labels={form}", "draw=false")
    assert not run.pictures.exists()
    truth, classes = load_val(Source(root=run.dataset, val="all")), detlab.load(by_heart[0].path).classes
    assert (len(truth), truth.problems) == (5, ())
    for image in range(len(truth)):
        rows = [row for row in rows_of(run) if row["image_id"] == Path(truth.images.name(image)).stem]
        own, boxes = truth.objects_of(image), np.reshape([row["bbox"] for row in rows], (-1, 4))
        np.testing.assert_allclose(
            truth.boxes[own], boxes + np.pad(boxes[:, :2], [(0, 0), (2, 0)]), atol=tolerance
        )
        names = [classes.names[classes.ids.index(row["category_id"])] for row in rows]
        assert [truth.classes.names[label] for label in truth.labels[own]] == names


def test_an_interruption_leaves_whole_files_of_what_was_done(predict, photos, monkeypatch):
    copied = []

    def copy_twice(*paths):
        if len(copied) == 2:
            raise KeyboardInterrupt
        copied.append(Path(paths[1]).write_bytes(Path(paths[0]).read_bytes()))

    monkeypatch.setattr(shutil, "copyfile", copy_twice)
    run, _ = predict(photos, "labels=coco", status=130)
    assert run.read_results()["status"] == "interrupted"
    assert rows_of(run)
    assert len(json.loads((run.dataset / "annotations/instances.json").read_text())["images"]) == 2


def test_eval_measures_the_same_searches(by_heart, tmp_path):
    run, scores = by_heart[0], []
    for number, words in enumerate(([], ["tile=4096"], ["flip=true", "scales=[1,1.1]"])):
        command("eval", f"weights={run.path}", "report=false", *words, f"hydra.run.dir={tmp_path}/{number}")
        scores.append(RunFolder(tmp_path / str(number)).read_results())
    assert scores[1]["mAP"] == pytest.approx(scores[0]["mAP"], abs=1e-3)
    assert scores[2]["AP50"] > 0.7
    assert scores[2]["mAP"] != scores[0]["mAP"]
    words = f"predictions={run.predictions}", "tile=64", f"hydra.run.dir={tmp_path}/file"
    assert "tile only affects weights=" in command("eval", *words, status=1)

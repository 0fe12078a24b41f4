import csv
import json

import pytest

from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError
from tests.data.readback import kinds, objects_in, objects_written, rewrite
from tests.data.writers import Sample, random_splits, write, write_image, write_open_images


def node(name, *children, parts=()):
    return {"LabelName": f"/m/{name}", "Subcategory": list(children), "Part": list(parts)}


@pytest.fixture
def zoo(tmp_path):
    names = ("Animal", "Dog", "Cat", "Tail")
    write(
        tmp_path / "class-descriptions-boxable.csv", "".join(f"/m/{name.lower()},{name}\n" for name in names)
    )
    hierarchy = node("entity", node("animal", node("dog", parts=[node("tail")]), node("cat")))
    write(tmp_path / "bbox_labels_600_hierarchy.json", json.dumps(hierarchy))
    boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n001,/m/dog,0.1,0.2,0.3,0.4,1\n1e3,/m/tail,0,1,0,1,-1\n"
    write(tmp_path / "validation-annotations-bbox.csv", boxes)
    labels = "ImageID,LabelName,Confidence\n001,/m/dog,1\n001,/m/sky,1\nbare,/m/animal,0\n"
    write(tmp_path / "validation-annotations-human-imagelabels.csv", labels)
    for stem in ("001", "1e3", "bare", "unlisted"):
        write_image(tmp_path / f"validation/{stem}.jpg", Sample(stem, 100, 200, ()))
    return tmp_path


def test_groups_verified_labels_and_the_hierarchy(zoo):
    table = load_val(Source(root=zoo))
    assert table.image_ids == ("001", "1e3", "bare", "unlisted")
    assert table.boxes.tolist() == [[20, 30, 40, 40], [0, 0, 200, 100]]
    assert table.crowd.tolist() == [True, False]
    assert table.verified.tolist() == [[0, 1, 1], [2, 0, 0]]
    assert table.ancestors == ((), (0,), (0,), ())
    assert (table.classes.ids[1], table.protocol) == ("/m/dog", "open_images")


def test_a_chosen_class_takes_in_those_below_it(zoo):
    table = load_val(Source(root=zoo, classes=["Animal"]))
    assert objects_in(table) == {"001": [("Animal", (20, 30, 40, 40))], "bare": []}
    assert table.verified.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_class_subset_keeps_only_images_that_say_something_of_it(zoo):
    table = load_val(Source(root=zoo, classes=["/m/cat"]))
    assert (table.image_ids, table.verified.tolist()) == (("bare",), [[0, 0, 0]])


def test_a_partial_download_uses_the_images_that_are_there(zoo):
    (zoo / "validation/001.jpg").unlink()
    table = load_val(Source(root=zoo))
    assert (table.labels.tolist(), table.verified.tolist()) == ([3], [[1, 0, 0]])
    assert kinds(table.problems) == ["subset"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_file_that_went_through_a_spreadsheet(tmp_path, delimiter):
    write_open_images(tmp_path, splits := random_splits())
    path = tmp_path / "train-annotations-bbox.csv"
    rows = [
        [cell.replace("0.", "0,") for cell in line.split(",")[::-1]] for line in path.read_text().splitlines()
    ]
    rows[0] = [heading.upper() for heading in rows[0]]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["Boxes"], [], *rows[:3], [""] * 9, *rows[3:]])
    assert objects_in(load_splits(Source(root=tmp_path)).train) == objects_written(splits["train"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tail,0,1", "tail,left,1", "line 3, has 'left' for xmin"),
        ("0.1,0.2", "0,1,0,2", "line 2, has 9 cells under 7 headings"),
        ("0.1,0.2", "20,40", "coordinate 20 for 001; .* not pixels"),
        ("XMax", "Right", "no header with"),
    ],
)
def test_a_bad_row_is_named(zoo, old, new, cause):
    rewrite(zoo / "validation-annotations-bbox.csv", old, new)
    with pytest.raises(DetlabError, match=rf"bbox\.csv.*{cause}"):
        load_val(Source(root=zoo))


def test_class_names_from_a_spreadsheet(zoo):
    write(zoo / "class-descriptions-boxable.csv", "sep=;\nName;Id\nDog, large;/m/dog\n;\nTail;/m/tail\n")
    classes = load_val(Source(root=zoo)).classes
    assert (classes.names, classes.ids) == (("Dog, large", "Tail"), ("/m/dog", "/m/tail"))


def test_verified_labels_without_their_header_are_not_passed_over(zoo):
    rewrite(zoo / "validation-annotations-human-imagelabels.csv", "ImageID,LabelName,Confidence\n", "")
    with pytest.raises(DetlabError, match=r"imagelabels\.csv has no header"):
        load_val(Source(root=zoo))


def test_images_without_rows_in_a_shared_folder_may_be_another_splits(zoo):
    (zoo / "validation").rename(zoo / "photos")
    table = load_val(Source(root=zoo))
    assert (table.image_ids, kinds(table.problems)) == (("001", "1e3", "bare"), ["in_no_split"])

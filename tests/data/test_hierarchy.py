import json

import pytest

from detlab.data.hierarchy import read_parents
from detlab.data.table import Classes
from detlab.errors import DetlabError

CLASSES = Classes(("cat", "terrier", "dog", "car"), ("/m/c", "/m/t", "/m/d", "/m/v"))
PARENTS = [4, 2, 4, -1, -1]  # node 4 is the animal, which is no class


def node(name, *children, parts=()):
    return {"LabelName": name, "Subcategory": children, "Part": parts}


OPEN_IMAGES = node(
    "/m/root",
    node("/m/a", node("/m/c"), node("/m/d", node("/m/t"))),
    node("/m/home", node("/m/pet", node("/m/c"))),  # a second, longer path to the cat
    node("/m/train", parts=[node("/m/v")]),
)


def read(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return read_parents(str(folder / next(iter(files))), CLASSES)


@pytest.mark.parametrize(
    "files",
    [
        {"h.yaml": "animal:\n  - cat\n  - dog: [terrier, poodle]\ncar:\n"},
        {"h.json": json.dumps([{"animal": {"cat": None, "dog": ["terrier"]}}, "car"], indent="\t")},
        {"h.json": json.dumps(OPEN_IMAGES)},
        {"h.tree": "animal -1\ncar -1\ndog 0\ncat 0\nfox terrier 2\nterrier 2\n"},
        {"h.tree": "n1 -1\nn2 -1\nn3 0\nn4 0\n/m/t 2\n", "h.names": "animal\ncar\ndog\ncat\nanother\n"},
    ],
)
def test_every_format_gives_the_classes_and_the_nodes_above_them(tmp_path, files):
    assert read(tmp_path, files) == PARENTS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"h.yaml": "[cat, terier, dog, car]"}, "'terrier' is not in .*did you mean 'terier'"),
        ({"h.yaml": "{pet: [cat], hunter: [cat]}"}, "'cat' twice"),
        ({"h.yaml": "&loop [*loop]"}, "not valid YAML"),
        ({"h.yaml": ""}, "'cat' is not in"),
        ({"h.json": "{"}, "not valid JSON"),
        ({"h.tree": "cat -1\ndog 1\n"}, "line 2"),
        ({"h.tree": "n1 -1\nn2 -1\n", "h.names": "cat\ncat\n"}, "could be n1 or n2"),
        ({"h.tree": "n1 -1\nn2 -1\n", "h.names": "cat\n"}, "names 1 nodes"),
        ({"h.tree": "/m/t -1\n", "h.names": "cat\n"}, "'cat' and 'terrier' are one node"),
    ],
)
def test_a_bad_hierarchy_is_explained(tmp_path, files, message):
    with pytest.raises(DetlabError, match=message):
        read(tmp_path, files)


def test_a_missing_file_is_explained(tmp_path):
    with pytest.raises(DetlabError, match="can't be opened"):
        read_parents(str(tmp_path / "h.json"), CLASSES)


def test_open_images_own_hierarchy(real_data):
    ids = ("/m/01yrx", "/m/0jbk", "/m/083wq")
    path = real_data / "open_images/metadata/bbox_labels_600_hierarchy.json"
    parents = read_parents(str(path), Classes(("Cat", "Animal", "Wheel"), ids))
    assert parents[parents[parents[0]]] == 1  # by way of carnivore and mammal
    assert parents[1] == -1

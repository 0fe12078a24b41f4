import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from detlab.data.images import ImageFiles
from detlab.data.table import Classes
from detlab.evaluation.scores import score
from detlab.reports.evaluation import write_report
from tests.evaluation.cases import found, oracle, random_case, table, with_masks

BOX = (10, 10, 60, 60)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.links, self.words = source, set(), [], []
        self.feed(source)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data.split()


@pytest.fixture
def report(tmp_path):
    def report(truth, predictions, title="A run", **options):
        write_report(
            tmp_path / "report.html", truth, predictions, score(truth, predictions, **options), title
        )
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return report


def test_the_page_shows_the_figures(report):
    truth = table([(0, 0, *BOX), (0, 0, 100, 100, 150, 150), (1, 1, *BOX)], images=3, protocol="voc")
    page = report(truth, found([(2, 0, *BOX, 0.9), (0, 0, *BOX, 0.6789), (1, 0, *BOX, 0.1)]))
    assert "0.126 mAP 0.126 AP50 0.126 AP75 0.136 voc07/mAP 0.125 voc12/mAP" in page.text
    assert (
        "dog 1 0.000 0.000 nothing found at any threshold cat 2 0.252 0.252 0.678 0.500 0.500 0.500"
        in page.text
    )
    assert "cat dog missed cat 1 1 dog 1 no object 1" in page.text
    assert "0.jpg : 1 found, 1 missed, 0 false" in page.text
    assert "2.jpg : cat 0.90" in page.text


def test_the_page_needs_nothing_from_outside_and_names_stay_text(report):
    truth, predictions = with_masks(*random_case(0))
    names = ("<script>alert(1)</script>", '"><iframe src=x>', "猫 & {{ 7 * 7 }}")
    page = report(replace(truth, classes=Classes(names, names)), predictions, "<embed>")
    assert not page.tags & {"script", "iframe", "embed", "link"}
    assert all(text in page.text for text in (*names, "<embed>", "Masks"))
    assert {link[:16] for link in page.links} == {"data:image/jpeg;"}
    assert not re.search(r"https?:|url\(|@import", page.source)


def test_boxes_are_drawn_where_the_images_are_absent(report, tmp_path):
    truth = table([(0, 0, *BOX)], names=["cat"])
    images = ImageFiles.of([str(tmp_path / "private" / "gone.jpg")], truth.sizes)
    page = report(replace(truth, images=images), found([]))
    assert "gone.jpg (image not available): 0 found, 1 missed" in page.text
    assert '<rect class="missed" x="10.0" y="10.0" width="50.0" height="50.0">' in page.source
    assert "private" not in page.source


def test_a_perfect_model_and_an_empty_split_say_so(report):
    truth = table([(0, 0, *BOX)], names=["cat"])
    assert "No image has a miss" in report(truth, oracle(truth)).text
    assert "no figure is defined" in report(table([]), found([(0, 0, *BOX, 0.9)])).text


def test_proposals_get_their_recall_and_no_figures_that_need_classes(report):
    page = report(table([(0, 1, *BOX)]), found([(0, 0, 0, 0, 5, 5, 0.9), (0, 0, *BOX, 0.1)]), proposals=True)
    assert page.text.endswith("1 0.000 0.000 10 1.000 1.000 100 1.000 1.000")
    assert "mAP" not in page.text


def test_of_600_classes_the_matrix_shows_the_confused_ones(report):
    truth = table([(label, label, *BOX) for label in range(600)], names=[f"c{label}" for label in range(600)])
    labels = np.array([*truth.labels[:-1], 500], np.int32)
    page = report(truth, replace(oracle(truth), labels=labels, scores=np.ones(600)))
    assert "c500 c599 570 others as one missed" in page.text
    assert len(page.source) < 1_000_000

import base64
import io
import re
from itertools import combinations

import pytest
from PIL import Image

from detlab.sweeps.compare.page import write_report
from tests.browser import CHROMIUM, evaluate
from tests.sweeps.compare.fabricated import compared, labels, write_run, write_scored_run

browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

SEEN = """{
    tags: all("body *").map(element => element.localName),
    text: page.body.innerText,
    rows: all("#ablation tbody tr").map(row => [...row.cells].map(cell => cell.innerText)),
    dots: all(".speed circle").map(dot => ({...dot.getBoundingClientRect().toJSON(), kind: dot.classList.value})),
    names: all(".speed .name").map(name => ({...name.getBoundingClientRect().toJSON(), text: name.textContent})),
    pictures: all("img").map(image => image.naturalWidth),
    curves: all(".curves polyline").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
}"""


def report(folder, title="A sweep", **options):
    write_report(folder / "report.html", compared(folder, **options), title)
    return folder / "report.html"


def overlap(a, b, slack=2):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return across > slack and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > slack


@browser
def test_the_page_in_a_browser(tmp_path):
    truth = labels(names=("<b>x", "=1+1", "<script>alert(1)</script>"))
    for name, error, fps in ("<i>slow", 0.04, 10), ("beaten", 0.1, 20), ('"><iframe>', 0.07, 50):
        write_scored_run(tmp_path / name, error, fps, truth=truth, settings={"model": name})
    write_run(tmp_path / "<u>broken", status="failed", error="<embed>")
    seen = evaluate(report(tmp_path, "<object>"), SEEN)

    assert not {"script", "iframe", "embed", "object", "u"} & set(seen["tags"])
    assert all(text in seen["text"] for text in (*truth.classes.names, "<u>broken", "<embed>", "<object>"))
    assert [row[:3] for row in seen["rows"]] == [
        ["1", "<i>slow", "1"],
        ["2", '"><iframe>', "1"],
        ["3", "beaten", "1"],
    ]
    slow, beaten, fast = sorted(seen["dots"], key=lambda dot: dot["x"])
    assert slow["y"] < fast["y"] < beaten["y"]
    assert [dot["kind"] for dot in (slow, beaten, fast)] == ["front", "", "front"]
    assert [name["text"] for name in seen["names"]] == ["#1 <i>slow", '#2 "><iframe>', "#3 beaten"]
    assert (seen["curves"], len(seen["pictures"])) == (3 * 3, 2 * (1 + 3))
    assert all(seen["pictures"])


@browser
def test_200_runs_stay_readable_also_on_a_phone(tmp_path):
    for number in range(200):
        settings = {"neck": ["fpn", "bifpn", "none"][number % 3], "schedule.lr": 1e-5 * (number + 1)}
        speed = 1.03**number
        write_run(
            tmp_path / str(number), 0.6 - speed / 2000 - number * 37 % 50 / 200, speed, settings=settings
        )
    seen = evaluate(report(tmp_path), SEEN, width=400)
    assert (len(seen["rows"]), len(seen["dots"]), seen["overflow"]) == (200, 200, 0)
    assert seen["names"][0]["text"] == "#1 fpn lr=1e-05"
    assert not [pair for pair in combinations(seen["names"], 2) if overlap(*pair)]
    assert "FPS, logarithmic" in seen["text"]


def test_the_page_needs_nothing_from_outside_and_shows_each_half_of_the_samples(tmp_path):
    pair = Image.new("RGB", (200, 50), "white")
    pair.paste("black", (100, 0, 200, 50))
    for picture in write_scored_run(tmp_path / "a", 0.05).samples.iterdir():
        pair.save(picture)
    source = report(tmp_path).read_text(encoding="utf-8")
    assert not re.search(r"https?:|url\(|@import|<script", source)
    assert str(tmp_path) not in source
    halves = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall('base64,(.*?)"', source)]
    assert [half.convert("L").getpixel((50, 25)) for half in halves] == [255, 255, 0, 0]


def test_damaged_or_missing_extras_cost_only_their_own_part(tmp_path):
    write_scored_run(tmp_path / "whole", 0.05, settings={"neck": "fpn"})
    damaged = write_scored_run(tmp_path / "damaged", 0.06, settings={"neck": "none"})
    for path in (damaged.history, damaged.matches, *damaged.samples.iterdir()):
        path.write_text("half\n")
    source = report(tmp_path).read_text(encoding="utf-8")
    assert (source.count("<img "), source.count('<tr id="row-')) == (4, 2)
    assert "Learning curves" in source


@pytest.mark.parametrize(("figures", "chart"), [({"mAP": 0.0}, True), ({"fps": None}, False)])
def test_one_run_with_nothing_to_show(tmp_path, figures, chart):
    write_run(tmp_path / "a", **figures)
    assert ("mAP against FPS" in report(tmp_path).read_text(encoding="utf-8")) == chart


@browser
def test_models_of_several_years_are_plotted_by_year_with_their_best_row(tmp_path):
    for number, model in enumerate(["ssd", "viola_jones", "detr", "detr", "compact"]):
        write_run(tmp_path / str(number), 0.1 * (1 + number), settings={"model": model, "time": number})
    points = evaluate(
        report(tmp_path),
        """all(".years a").map(dot => [dot.getBoundingClientRect().x, dot.querySelector("title").textContent])""",
    )
    titles = [title for _, title in sorted(points)]
    assert [re.search(r"ssd|viola_jones|detr", title)[0] for title in titles] == [
        "viola_jones",
        "ssd",
        "detr",
    ]
    assert "0.4" in titles[-1]

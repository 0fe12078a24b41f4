"""What report.html shows. Curves, classes and pictures are those of a few rows, so any sweep's page is small."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from detlab.options import year_of
from detlab.reports.charts import COLOURS, Chart, Series, line_chart
from detlab.reports.pages import image_uri, write_page
from detlab.reports.scatter import Point, scatter_chart
from detlab.sweeps.compare.comparison import Comparison, Entry
from detlab.sweeps.compare.finding import CLASS_PREFIX, Run, is_score
from detlab.sweeps.compare.rows import setting_texts
from detlab.sweeps.compare.tables import ablation_table, figure_text

log = logging.getLogger(__name__)

FEATURED = len(COLOURS)
NAMED_POINTS = 24  # or the whole front; any point shows its name when pointed at
LONGEST_LABEL = 48
CURVE_POINTS = 200
PICTURES = 4
FEWEST_YEARS = 3
GREY = "#8a93a3"


def write_report(path: Path, comparison: Comparison, title: str) -> None:
    featured = sorted(comparison.by_interest[:FEATURED], key=lambda entry: entry.number)
    typical = {entry.title: entry.row.typical(comparison.score) for entry in featured}
    header, cells = ablation_table(comparison)
    held = dict.fromkeys(name for entry in featured for name in entry.row.figures if is_score(name))
    classes = [name for name in held if name.startswith(CLASS_PREFIX)]
    write_page(
        path,
        "comparison.html",
        title=title,
        comparison=comparison,
        figure_text=figure_text,
        header=header,
        text_columns=len(header) - len(comparison.columns) - 1,
        table=list(zip(comparison.entries, cells, strict=True)),
        gap_reach=max((abs(end) for e in comparison.entries for end in _gap_ends(e)), default=0) or 1,
        speed=_speed_chart(comparison),
        years=_year_chart(comparison),
        featured=featured,
        curves=_curves(typical, comparison.score),
        scores=_shaded(featured, [name for name in held if name not in classes]),
        classes=_shaded(featured, classes, CLASS_PREFIX),
        pictures=_pictures(typical),
    )


def _gap_ends(entry: Entry) -> tuple[float, ...]:
    return (entry.gap.size, *(entry.gap.interval or ())) if entry.gap else ()


def _speed_chart(comparison: Comparison) -> dict[str, Any] | None:
    entries = [entry for entry in comparison.by_interest if "fps" in entry.row.figures]
    if not entries:
        return None
    points = []
    for place, entry in enumerate(entries):
        score, title = entry.row.figures[comparison.score], entry.title
        name = title if len(title) <= LONGEST_LABEL else title[: LONGEST_LABEL - 1] + "…"
        labels = [name, f"#{entry.number}"] if entry.on_front or place < NAMED_POINTS else []
        points.append(Point(entry.row.figures["fps"].mean, score.mean, score.std or 0, labels))
    chart = scatter_chart(points, "FPS", comparison.score)
    names, palette = _colouring(entries, comparison.settings)
    dots = [
        {"entry": entry, "dot": dot, "colour": palette.get(name, GREY)}
        for entry, dot, name in zip(entries, chart.dots, names, strict=True)
    ]
    front = sorted((dot.x, dot.y) for entry, dot in zip(entries, chart.dots, strict=True) if entry.on_front)
    return {
        "chart": chart,
        "dots": dots,
        "front": front,
        "legend": [{"name": name, "colour": colour} for name, colour in palette.items() if name],
        "timing": next((entry.row.timing for entry in entries if entry.timed), None),
    }


def _year_chart(comparison: Comparison) -> dict[str, Any] | None:
    """Each model's best row, if the models are of several years."""
    best: dict[str, tuple[int, Entry]] = {}
    for entry in sorted(
        (entry for entry in comparison.entries if entry.ranked),
        key=lambda e: -e.row.figures[comparison.score].mean,
    ):
        model = str(entry.row.settings.get("model"))
        if year := year_of(model):
            best.setdefault(model, (year, entry))
    if len({year for year, _ in best.values()}) < FEWEST_YEARS:
        return None
    points = []
    for model, (year, entry) in best.items():
        score = entry.row.figures[comparison.score]
        points.append(Point(year, score.mean, score.std or 0, [model, f"#{entry.number}"]))
    chart = scatter_chart(points, "year of publication", comparison.score, years=True)
    return {"chart": chart, "dots": list(zip((entry for _, entry in best.values()), chart.dots, strict=True))}


def _colouring(entries: Sequence[Entry], settings: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Each entry's value of the first setting that has few enough to colour, and those values' colours."""
    for key in settings:
        names = [f"{key}={text or '-'}" for text in setting_texts([entry.row for entry in entries], key)]
        if 1 < len(set(names)) <= len(COLOURS):
            return names, dict(zip(sorted(set(names)), COLOURS, strict=False))
    return [""] * len(entries), {"": COLOURS[0]}


def _curves(runs: dict[str, Run], score: str) -> list[Chart]:
    histories = {title: _history(run) for title, run in runs.items()}
    logged = {key for history in histories.values() for row in history for key in row}
    score = score if f"val/{score}" in logged else "mAP"
    panels = [
        ("epoch", "epoch", f"val/{score}", f"validation {score}"),
        ("seconds", "seconds of training", f"val/{score}", f"validation {score}"),
        ("epoch", "epoch", "train/loss", "training loss"),
    ]
    return [
        line_chart(
            [_series(title, rows, x, y) for title, rows in histories.items()],
            x_label,
            y_label,
            size=(380, 290),
        )
        for x, x_label, y, y_label in panels
        if y in logged
    ]


def _history(run: Run) -> list[dict[str, float]]:
    try:
        return run.folder.read_history()
    except OSError, ValueError:
        log.warning("%s has no curves, as its %s can't be read.", run.name, run.folder.history.name)
        return []


def _series(title: str, history: list[dict[str, float]], x: str, y: str) -> Series:
    rows = [row for row in history if x in row and y in row]
    rows = rows[:: -(len(rows) // CURVE_POINTS + 1)][::-1]  # from the end, so as to keep the last
    return Series(title, [row[x] for row in rows], [row[y] for row in rows])


def _shaded(
    entries: Sequence[Entry], names: Sequence[str], prefix: str = ""
) -> dict[str, list[tuple[str, float]]]:
    """For each figure, each entry's text and how it stands among them, from 0 to 1."""
    table = {}
    for name in names:
        figures = [entry.row.figures.get(name) for entry in entries]
        means = [figure.mean for figure in figures if figure]
        low, span = min(means), max(means) - min(means)
        table[name.removeprefix(prefix)] = [
            (figure_text(name, figure), round((figure.mean - low) / span, 2) if figure and span else 0)
            for figure in figures
        ]
    return table


def _pictures(runs: dict[str, Run]) -> list[tuple[str, list[str | None]]]:
    """A line of labelled images, and under it a line for each run. A run saved the two side by side."""
    saved = {title: {path.name for path in run.folder.samples.glob("*.jpg")} for title, run in runs.items()}
    fullest = max(saved.values(), key=len)
    names = sorted(fullest, key=lambda name: (len(name), name))
    names = names[:: max(len(names) // PICTURES, 1)][:PICTURES]
    labels: dict[str, str] = {}
    lines: list[tuple[str, list[str | None]]] = []
    for title, run in runs.items():
        predictions = {}
        for name in saved[title].intersection(names):
            try:
                with Image.open(run.folder.samples / name) as pair:
                    predictions[name] = image_uri(pair.crop((pair.width // 2, 0, *pair.size)))
                    if name not in labels:
                        labels[name] = image_uri(pair.crop((0, 0, pair.width // 2, pair.height)))
            except OSError:
                log.warning("%s of %s is not a readable picture.", name, run.name)
        if predictions:
            lines.append((title, [predictions.get(name) for name in names]))
    return [("Labels", [labels.get(name) for name in names]), *lines] if lines else []

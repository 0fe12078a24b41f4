"""The ablation table as text, Markdown, LaTeX, CSV and JSON. In each, users' text stays text."""

import csv
import io
import re
from dataclasses import asdict
from typing import Any

from detlab.sweeps.compare.comparison import Comparison, Entry
from detlab.sweeps.compare.finding import is_score
from detlab.sweeps.compare.rows import Figure, setting_texts

# Each figure's heading, the factor that it is shown at, and its decimals.
SHOWN = {
    "fps": ("FPS", 1, 1),
    "latency_ms": ("latency (ms)", 1, 1),
    "params": ("params (M)", 1e-6, 2),
    "gflops": ("GFLOPs", 1, 2),
    "train_seconds": ("training (s)", 1, 0),
}
LATEX = {
    **{letter: "\\" + letter for letter in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"},
}


def heading(name: str) -> str:
    return SHOWN[name][0] if name in SHOWN else name


def figure_text(name: str, figure: Figure | None) -> str:
    """The mean, and the spread over seeds unless the seed has no bearing on the figure."""
    if figure is None:
        return "n/a"
    _, factor, decimals = SHOWN.get(name, (name, 1, 3 if is_score(name) else 1))
    text = f"{figure.mean * factor:.{decimals}f}"
    if figure.std is None or not (figure.std or is_score(name)):
        return text
    return f"{text} ± {figure.std * factor:.{decimals}f}"


def ablation_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each entry: its settings, n and its figures."""
    rows = [entry.row for entry in comparison.entries]
    columns = {key: [text or "-" for text in setting_texts(rows, key)] for key in comparison.settings}
    columns = columns or {"run": [entry.label for entry in comparison.entries]}
    columns["n"] = [str(len(row.seeds)) for row in rows]
    for name in comparison.columns:
        columns[heading(name)] = [figure_text(name, row.figures.get(name)) for row in rows]
    return list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)]


def _exported(comparison: Comparison) -> tuple[list[list[str]], int, list[str]]:
    """The lines of cells, how many columns are text, and the footnotes: a flag travels with its figures."""
    header, rows = ablation_table(comparison)
    for cells, entry in zip(rows, comparison.entries, strict=True):
        cells[0] += f" ({', '.join(entry.flags)})" if entry.flags else ""
    notes = [f"({letter}) {flag.message}" for letter, flag in comparison.flags.items()]
    return [header, *rows], len(header) - len(comparison.columns) - 1, notes


def as_markdown(comparison: Comparison) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, as in AP_small, is no markup.
        marked = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
        return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    cells, texts, notes = _exported(comparison)
    header, *rows = [list(map(escaped, line)) for line in cells]
    rule = [":--"] * texts + ["--:"] * (len(header) - texts)
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows))
    return table + "".join(f"\n{escaped(note)}\n" for note in notes)


def as_latex(comparison: Comparison) -> str:
    """A tabular, with the rules of the booktabs package."""
    escapes = str.maketrans(LATEX)
    cells, texts, notes = _exported(comparison)
    header, *rows = [" & ".join(cell.translate(escapes) for cell in line) + r" \\" for line in cells]
    lines = [
        rf"\begin{{tabular}}{{{'l' * texts}{'r' * (len(cells[0]) - texts)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"),
        *(r"\par " + note.translate(escapes) for note in notes),
    ]
    return "\n".join(lines) + "\n"


def as_csv(comparison: Comparison) -> str:
    """Every figure of every row, unrounded."""
    names = comparison.figure_names
    records = []
    for entry in comparison.entries:
        record = _standing(entry, comparison)
        settings = record.pop("settings")
        record |= {"runs": " | ".join(record["runs"]), "flags": " | ".join(record["flags"])} | settings
        for name in names:
            figure = entry.row.figures.get(name)
            record |= {name: figure and figure.mean, f"{name}_std": figure and figure.std}
        records.append(record)
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, line) for line in (records[0], *(r.values() for r in records)))
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, also after a semicolon where that parts cells."""
    return re.sub(r"(^|;)(?=\s*[=+\-@])", r"\1'", value) if isinstance(value, str) else value


def as_results(comparison: Comparison) -> dict[str, Any]:
    rows = [
        _standing(entry, comparison)
        | {"mean": {name: figure.mean for name, figure in entry.row.figures.items()}}
        | {"std": {name: figure.std for name, figure in entry.row.figures.items() if figure.n > 1}}
        for entry in comparison.entries
    ]
    flags = [
        {"kind": flag.kind, "message": flag.message, "runs": [run.name for run in flag.runs]}
        for flag in comparison.flags.values()
    ]
    return {
        "status": "finished",
        "command": "compare",
        "metric": comparison.metric,
        "rows": rows,
        "flags": flags,
        "left_out": list(map(asdict, comparison.left_out)),
    }


def _standing(entry: Entry, comparison: Comparison) -> dict[str, Any]:
    gap = entry.gap
    low, high = gap.interval if gap and gap.interval else (None, None)
    return {
        "row": entry.number,
        "label": entry.label,
        "runs": [run.name for run in entry.row.runs],
        "n": len(entry.row.seeds),
        "pareto": entry.on_front,
        "gap": gap and gap.size,
        "gap_low": low,
        "gap_high": high,
        "p_seeds": gap and gap.p_seeds,
        "verdict": gap and gap.verdict,
        "flags": [comparison.flags[letter].kind for letter in entry.flags],
        "settings": {key: entry.row.settings.get(key) for key in comparison.settings},
    }

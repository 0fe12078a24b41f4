"""usage: detlab compare FOLDER [FOLDER ...] [KEY=VALUE ...] [--wandb]

Compare the runs in sweeps, in folders of sweeps such as outputs/, or given one by one. Prints a table, and writes
report.html, report.csv and results.json into the first folder.

  metric=AP50                  the figure that ranks the rows; by default the runs' own
  columns=[mAP,AP_small,fps]   any figures of results.json, AP/CLASS for a class's AP, and any settings
  format=markdown|latex        print the table so, and write it to report.md or report.tex
  hydra.run.dir=PATH           write there instead
  --wandb                      also save a dashboard of these runs in their W&B project
  --max-latency-ms 50          also name the most accurate run that is so quick on this machine
  --format onnx|openvino       as that export, rather than in PyTorch
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from detlab.cli.console import print_table, short
from detlab.errors import DetlabError, suggest
from detlab.sweeps.compare.budget import FORMATS, trials
from detlab.sweeps.compare.comparison import Comparison, compare
from detlab.sweeps.compare.finding import LeftOut, find_runs, printable
from detlab.sweeps.compare.output import EXPORTS, write_comparison
from detlab.sweeps.compare.tables import ablation_table, figure_text

KEYS = ("metric", "columns", "format", "hydra.run.dir")
FLAGS = ("--wandb", "--max-latency-ms", "--format")
MOST_ROWS = 30  # in a printed table, beside those of the Pareto front


def main(arguments: Sequence[str]) -> None:
    flags, rest = _flags(arguments)
    folders, options = _parse(rest)
    export = options.get("format")
    if export is not None and export not in EXPORTS:
        raise DetlabError(f"There is no format '{export}'; {suggest(export, EXPORTS)}")
    runs, left_out = find_runs(folders)
    _print_left_out(left_out)
    if not runs:
        raise DetlabError("There is no finished run to compare; give the folder of a sweep or of a run.")
    comparison = compare(runs, left_out, options.get("metric"), _listed(options.get("columns", "")))
    if export:
        print(EXPORTS[export][1](comparison))
    else:
        _print_comparison(comparison)

    present = [folder for folder in folders if folder.is_dir()]
    target = Path(options.get("hydra.run.dir") or present[0]).expanduser()
    names = [printable(folder.resolve().name) for folder in present]
    title = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    written = write_comparison(comparison, target, title, export)
    print(f"In {short(target)}: {', '.join(path.name for path in written)}.")
    if flags.wandb:
        from detlab.sweeps.dashboard import save_dashboard

        print(f"The dashboard is at {save_dashboard(comparison, title)}")
    if flags.max_latency_ms:
        _print_within_budget(comparison, flags.format or "pytorch", flags.max_latency_ms)


def _flags(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--wandb", action="store_true")
    parser.add_argument("--max-latency-ms", type=float)
    parser.add_argument("--format", choices=FORMATS)
    try:
        flags, rest = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise DetlabError(f"{error.argument_name} is not valid: {error.message}.") from None
    if (flags.format or flags.max_latency_ms is not None) and not (flags.max_latency_ms or 0) > 0:
        raise DetlabError("A budget needs a time above zero, as in --max-latency-ms 50.")
    return flags, rest


def _print_within_budget(comparison: Comparison, form: str, budget_ms: float) -> None:
    print()
    timed = False
    for trial in trials(comparison, form, budget_ms):
        timed |= trial.latency_ms is not None
        if trial.weights is None or trial.latency_ms is None:
            print(f"  Passed over: {trial.problem}")
        elif trial.latency_ms > budget_ms:
            print(f"  {trial.latency_ms:.1f} ms, which is too slow.")
        else:
            score = f"{comparison.score} {trial.run.figures[comparison.score]:.3f}"
            print(f"\nMost accurate within {budget_ms:g} ms as {form}: {trial.run.name}, {score}")
            print(f"It takes {trial.latency_ms:.1f} ms, as weights={short(trial.weights)}")
            return
    if not timed:
        raise DetlabError(f"No run could be timed as {form}; the reasons are above.")
    raise DetlabError(f"No run is within {budget_ms:g} ms as {form}; try a smaller model or data.size.")


def _parse(arguments: Sequence[str]) -> tuple[list[Path], dict[str, str]]:
    folders, options = [], {}
    for argument in arguments:
        key, _, value = argument.lstrip("+").partition("=")
        path = Path(argument).expanduser()
        if key in KEYS and value:
            options[key] = value.strip("'\"")
        elif re.match(r"\+*[\w.]+=|-", argument) and not path.exists():
            raise DetlabError(f"'{argument}' is not a setting here; {suggest(key, KEYS + FLAGS)}")
        else:
            folders.append(path)
    if not folders:
        raise DetlabError("There is nothing to compare; give a folder, as in `detlab compare outputs`.")
    return folders, options


def _listed(text: str) -> list[str]:
    """From [a,b] or a,b. A name with a comma in it goes in quotes."""
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    items = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""", inner)
    return [name for item in items if (name := "".join(item).strip())]


def _print_left_out(left_out: Sequence[LeftOut]) -> None:
    for entry in left_out:
        print(f"Not compared: {entry.name} ({entry.status}). {entry.reason}")
    if left_out:
        print()


def _print_comparison(comparison: Comparison) -> None:
    header, cells = ablation_table(comparison)
    shown = [e for e in comparison.entries if e.number <= MOST_ROWS or e.on_front]
    rows = [[f"{e.number}{'*' * e.on_front} {e.flags}".strip(), *cells[e.number - 1]] for e in shown]
    print_table(["#", *header], rows)
    if len(shown) < len(cells):
        print(f"  and {len(cells) - len(shown)} more in the report")
    print()
    if any(entry.on_front for entry in shown):
        print("  * On the Pareto front: nothing is both faster and more accurate.")
    for letter, flag in comparison.flags.items():
        print(f"  {letter} {flag.message}")

    score, best = comparison.score, comparison.by_interest[0]
    gaps = [
        [
            e.title,
            f"{e.gap.size:+.3f}",
            "{:+.3f} to {:+.3f}".format(*e.gap.interval) if e.gap.interval else "n/a",
            e.gap.verdict,
        ]
        for e in shown
        if e.gap
    ]
    if gaps:
        print(f"\nGaps in {score} to {best.title}:\n")
        print_table(["row", "gap", "95% interval", "verdict"], gaps)
    print()
    for reason, entry in comparison.picks.items():
        figures = entry.row.figures
        speed = f" at {figure_text('fps', figures['fps'])} FPS" if "fps" in figures else ""
        where = entry.row.strongest(score).name
        print(f"{reason}: {entry.title}, {score} {figure_text(score, figures[score])}{speed}, in {where}")

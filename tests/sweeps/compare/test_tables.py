import csv
import io

import pytest
from markdown_it import MarkdownIt

from detlab.sweeps.compare.tables import as_csv, as_latex, as_markdown
from tests.sweeps.compare.fabricated import compared, write_run


@pytest.fixture
def sweep(tmp_path):
    for seed in range(2):
        write_run(tmp_path / f"fpn{seed}", 0.5 + seed / 10, seed=seed, AP_small=0.2, settings={"neck": "fpn"})
    write_run(tmp_path / "none", 0.4, 45, settings={"neck": "none"}, timing={"precision": "float32"})
    return compared(tmp_path, columns=["mAP", "AP_small", "data.size"])


NOTE = "(a) The timing precision differs: float32 in none, against float16 in the rest. It changes FPS.\n"


def test_markdown(sweep):
    assert as_markdown(sweep) == (
        "| neck | data.size | n | mAP | AP_small |\n"
        "| :-- | :-- | --: | --: | --: |\n"
        "| fpn | 512 | 2 | 0.550 ± 0.071 | 0.200 ± 0.000 |\n"
        "| none (a) | 512 | 1 | 0.400 | n/a |\n\n" + NOTE
    )


def test_latex(sweep):
    assert as_latex(sweep).splitlines() == [
        r"\begin{tabular}{llrrr}",
        r"\toprule",
        r"neck & data.size & n & mAP & AP\_small \\",
        r"\midrule",
        r"fpn & 512 & 2 & 0.550 $\pm$ 0.071 & 0.200 $\pm$ 0.000 \\",
        r"none (a) & 512 & 1 & 0.400 & n/a \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\par " + NOTE.strip(),
    ]


def test_the_csv_has_every_figure_as_a_number(sweep):
    first, second = csv.DictReader(io.StringIO(as_csv(sweep)))
    assert [first[key] for key in ("neck", "runs", "n", "mAP", "AP/cat")] == [
        "fpn",
        "fpn0 | fpn1",
        "2",
        "0.55",
        "0.55",
    ]
    assert float(first["mAP_std"]) == pytest.approx(0.0707107)
    assert float(second["gap"]) == pytest.approx(-0.15)
    assert (second["AP_small"], second["mAP_std"], second["flags"]) == ("", "", "timing precision")


def write_names(folder, names):
    for name in names:
        write_run(folder / name, settings={"model": name}, per_class={name: 0.5})


def test_no_cell_of_the_csv_is_a_formula(tmp_path):
    names = ["=1+1", "+1", "-1+1", "@SUM(1)", " =1", "a;=1+1", "\t=1", '<b>x,"y"']
    write_names(tmp_path, names)
    text = as_csv(compared(tmp_path))
    for delimiter in ",;":
        cells = [cell for line in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in line]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert {"'=1+1", '<b>x,"y"'} < {row["runs"] for row in csv.DictReader(io.StringIO(text))}


def test_names_stay_text_in_markdown(tmp_path):
    names = ["<b>x", "=1+1", "a|b", "*a* _b_ `c` ~~d~~", "![a](b)", "&lt; \\"]
    write_names(tmp_path, names)
    tokens = (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .parse(as_markdown(compared(tmp_path, columns=["AP/<b>x"])))
    )
    parts = [part for token in tokens for part in token.children or []]
    assert {part.type for part in parts} == {"text"}
    assert {*names, "AP/<b>x"} < {part.content for part in parts}


@pytest.mark.parametrize(
    ("name", "escaped"),
    [
        ("<b>x", r"\textless{}b\textgreater{}x"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("[5%] & $#_^~", r"{[}5\%{]} \& \$\#\_\textasciicircum{}\textasciitilde{}"),
    ],
)
def test_names_stay_text_in_latex(tmp_path, name, escaped):
    write_names(tmp_path, [name, "plain"])
    assert f"\n{escaped} & 1 & " in as_latex(compared(tmp_path))

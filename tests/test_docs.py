"""The commands, programs and links of the README and the docs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from detlab.options import groups, summaries
from detlab.sweeps.grid import Grid
from scripts.generated import write_dataset
from tests.data import writers
from tests.in_process import command, train
from tests.models.zoo import CLASSICAL, UNLEARNED

REPOSITORY = Path(__file__).parents[1]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]
# These need GPUs, a cluster, a server, a download or a package. They have tests with stand-ins, and are only composed.
OUT_OF_REACH = re.compile(
    r"devices=[48]|launcher=|weights=(facebook|fasterrcnn)|download|fetch|--wandb|compile=true|_coco|_voc|tree.yaml|gather"
)
STAND_INS = {
    **{
        "[WBC]": "[class0]",
        "[cat,dog]": "[person,car]",
        "AP/cat": "AP/class0",
        "data.val=test": "data.val=train",
    },
    **{"~/pets": "PATH", "OTHER": "PATH", "PATH/bccd": "PATH", "PATH/aquarium": "PATH"},
    **{"[MORE ...]": "", " ...": "", "source=PATH": "source=photos", "=RUN": "=outputs/RUN"},
    **{"model=MODEL": "model=ssd", "SHARED/": ""},
}


def blocks(page, language):
    fenced = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [text for kind, text in fenced if kind == language]


def documented_commands():
    lines = (line for page in PAGES for block in blocks(page, "") for line in block.splitlines())
    found = (re.match(r"(?:detlab|python (train)\.py) (.*)", line) for line in lines)
    return sorted({shlex.join(shlex.split(f"{m[1] or ''} {m[2]}", comments=True)) for m in found if m})


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """What the docs' placeholders stand for."""
    folder = tmp_path_factory.mktemp("docs")
    write_dataset(folder / "PATH", 8, (96, 128), classes=3)
    for name in ("voc", "yolo"):
        writers.WRITERS[name](folder / name, writers.random_splits())
    shutil.copytree(folder / "PATH/valid", folder / "photos", ignore=shutil.ignore_patterns("*.json"))
    shutil.copytree(folder / "photos", folder / "FOLDER/class0")
    shutil.copy(folder / "photos/0.jpg", folder / "photo.jpg")
    shutil.copy(folder / "PATH/valid/_annotations.coco.json", folder / "truth.json")
    run = train(folder / "outputs/RUN", f"data.root={folder / 'PATH'}", "model.score_threshold=0")
    shutil.copy(run.predictions, folder / "results.json")
    shutil.copytree(run.path, folder / "outputs/SWEEP/job")
    command("export", f"weights={run.path}", f"hydra.run.dir={folder / 'outputs/EXPORT'}")
    shutil.copy(folder / "outputs/EXPORT/model.onnx", folder)
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))


def shortened(words):
    """The same training at the smallest size and length, and from random weights."""
    line = " ".join(words)
    kept = [
        word for word in words if not word.startswith(("time=", "data.size=", "trainer.max", "sweep.trials"))
    ]
    kept += ["data.size=64", "logger=none"] + ["sweep.trials=1"] * ("sweep=optuna" in words)
    kept += ["data.train_images=8", "data.val_images=3"] * ("data.root" not in line)
    if any(f"model={name}" in line for name in CLASSICAL + UNLEARNED) or "sweep=zoo" in words:
        return [*kept, "trainer.max_epochs=1"]
    return [*kept, "trainer.max_steps=1"] + ["backbone.pretrained=false"] * ("weights=" not in line)


@pytest.mark.slow
@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("line", documented_commands())
def test_each_command_runs(line, monkeypatch):
    line = shlex.join(shlex.split(line.replace("'[MORE' '...]'", "")))
    for placeholder, value in STAND_INS.items():
        line = line.replace(placeholder, value)
    if found := re.search(r"data=(voc|yolo)", line):
        line = line.replace("PATH", found[1]).replace("class0", "car")
        Path("results.json").write_text("[]")
    words = shlex.split(line)
    if OUT_OF_REACH.search(line):
        if words[0] in ("download", "fetch", "compare"):
            help_text = command(words[0], "--help")
            assert words[0] == "fetch" or all(
                word.partition("=")[0] in help_text for word in words if "=" in word
            )
        else:
            plain = [
                re.sub(r"=(\w+),.*", r"=\1", word)
                for word in words
                if not word.startswith(("weights=", "neck"))
            ]
            assert f"command: {words[0]}" in command(*plain, "--cfg=job")
        return
    # A grid composes all of its jobs, and here runs only the first.
    whole = Grid.__init__

    def first_only(grid, *arguments):
        whole(grid, *arguments)
        grid.jobs, grid.size, grid._queue = grid.jobs[:1], 1, iter(grid.jobs[:1])

    monkeypatch.setattr(Grid, "__init__", first_only)
    assert command(*(shortened(words) if words[0] == "train" and "resume=" not in line else words)).strip()


@pytest.mark.slow
@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    "page", ["evaluation.md", "predict.md"]
)  # export.md's and extending.md's have own tests
def test_each_program_runs(page):
    programs = blocks(REPOSITORY / "docs" / page, "python")
    assert programs
    for program in programs:
        exec(program, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_models_page_names_every_model_and_neck_of_a_paper():
    page = (REPOSITORY / "docs/models.md").read_text(encoding="utf-8")
    cited = [
        name
        for group in set(groups()) & {"model", "neck"}
        for name, summary in summaries(group).items()
        if re.search(r"\d{4}\)", summary)
    ]
    assert [name for name in cited if not re.search(rf"[`=]{name}`", page)] == []

"""Reading back what W&B's client wrote to disk, which is what `wandb sync` would upload."""

import json
import struct
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, PREFIX = 32768, 7  # LevelDB's log format; the file's own header is as long as a fragment's prefix
WHOLE, LAST = 1, 4


@dataclass
class LoggedRun:
    """One process's share of a W&B run. A resumed job leaves several, with one id."""

    folder: Path
    id: str = ""
    name: str = ""
    project: str = ""
    group: str = ""
    config: dict = field(default_factory=dict)  # nested, as it was given
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)  # the last value of each key, logged or set
    files: list = field(default_factory=list)  # relative to `folder / "files"`
    artifact_files: list = field(default_factory=list)
    exit_code: int | None = None  # None if the process was killed

    def table(self, key):
        """The rows of a logged table, as dicts."""
        table = json.loads((self.folder / "files" / self.summary[key]["path"]).read_bytes())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def logged_runs(folder):
    """Every W&B run below `folder`, by job and then by starting time."""
    paths = sorted(path for path in Path(folder).rglob("run-*.wandb") if not path.parent.is_symlink())
    return [_read(path) for path in paths]


def _read(path):
    run, unsummarised = LoggedRun(path.parent), []
    for record in _records(path.read_bytes()):
        match record.WhichOneof("record_type"):
            case "run":
                start = record.run
                run.id, run.name, run.project = start.run_id, start.display_name, start.project
                run.group = start.run_group
                _update(run.config, start.config.update)
            case "config":
                _update(run.config, record.config.update)
            case "history":
                run.history.append(_update({}, record.history.item))
                row = run.history[-1]
                run.summary |= {
                    key: row[key] for key in row if not any(fnmatch(key, p) for p in unsummarised)
                }
            case "metric" if record.metric.summary.none:
                unsummarised.append(record.metric.glob_name or record.metric.name)
            case "summary":
                _update(run.summary, record.summary.update)
            case "files":
                run.files += [file.path for file in record.files.files]
            case "artifact":
                run.artifact_files += [Path(entry.local_path) for entry in record.artifact.manifest.contents]
            case "exit":
                run.exit_code = record.exit.exit_code
    return run


def _update(values, items):
    for item in items:
        *parents, key = item.nested_key or [item.key]
        inner = values
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[key] = json.loads(item.value_json)
    return values


def _records(content):
    position, pending = PREFIX, b""
    while position + PREFIX <= len(content):
        if (left := -position % BLOCK) < PREFIX and left:
            position += left
            continue
        length, kind = struct.unpack_from("<4xHB", content, position)
        pending += content[position + PREFIX : position + PREFIX + length]
        position += PREFIX + length
        if kind in (WHOLE, LAST) and position <= len(content):
            yield Record.FromString(pending)
            pending = b""

"""Markdown tables and JSON files of records, with the machine and versions that made them."""

import json
import platform
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

import topica
from libraries.worker import CORES, Record

# heading, the record's key, how to show its value
Column = tuple[str, str, Any]


def describe_machine() -> str:
    processor = platform.machine()
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                processor = line.partition(":")[2].strip()
    return (
        f"{processor}, {CORES} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}, topica {topica.__version__}"
    )


def describe_versions(records: Iterable[Record]) -> str:
    """A Markdown list of what each implementation ran on."""
    lines = {}
    for record in records:
        if "versions" in record:
            parts = [f"{name} {number}" for name, number in record["versions"].items()]
            parts += [f"on {record['device']}"] if "device" in record else []
            lines[record.get("implementation", "topica")] = ", ".join(parts)
    return "\n".join(f"- {name}: {line}" for name, line in lines.items())


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f}"


def table_head(columns: list[Column]) -> str:
    headings = [heading for heading, _, _ in columns]
    return _line([*headings, "Notes"]) + "\n" + "|---" * (len(columns) + 1) + "|"


def table_row(columns: list[Column], record: Record) -> str:
    """One Markdown row. What was not measured is a dash, and a fit that did not run says why."""
    cells = ["-" if record.get(key) is None else show(record[key]) for _, key, show in columns]
    ran = record.get("status", "ok") == "ok"
    notes = record.get("notes", "") if ran else f"{record['status']}: {record['reason']}"
    return _line([*cells, notes])


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def save_json(path: Path | None, records: list[Record]) -> None:
    if path:
        path.write_text(json.dumps({"machine": describe_machine(), "results": records}, indent=1))


def read_results(path: Path) -> list[Record]:
    return json.loads(path.read_text()) if path.exists() else []


def merge_results(path: Path, records: list[Record], keys: tuple[str, ...]) -> None:
    """Put `records` in the file, in place of those that agree with one of them on all `keys`."""

    def identity(record: Record) -> list[Any]:
        return [record[key] for key in keys]

    new = [identity(record) for record in records]
    kept = [record for record in read_results(path) if identity(record) not in new]
    lines = [json.dumps(record) for record in sorted(kept + records, key=identity)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")

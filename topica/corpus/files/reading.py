"""Reading a file or a folder of documents into a DataFrame."""

import bz2
import codecs
import gzip
import json
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from topica.corpus.files import cells, delimited
from topica.corpus.inputs import find_column, name_key
from topica.corpus.messages import some, warn

Take = Callable[[Any], None] | None
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class MissingFileError(FileNotFoundError, ValueError):
    """A path that does not exist; like all bad input, also a ValueError."""


def read_documents(
    path: str | os.PathLike[str],
    text: str,
    id: str | None,
    encoding: str,
    delimiter: str | None,
    decimal: str | None,
    sheet: str | int | None,
    take: Take = None,
) -> pd.DataFrame:
    """One row a document. The arguments are those of `Corpus.from_file`.

    `take` is given each text as it is read, and the frame's own column of texts is then void.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"path must be a file name, not {type(path).__name__}. For data in memory, use "
            "Corpus.from_dataframe or Corpus.from_texts."
        )
    if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
        raise ValueError(f"delimiter must be one character, like ';'; got {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from None

    path = Path(path).expanduser()
    if not os.path.exists(path):
        raise MissingFileError(f"There is no file or folder {str(path)!r:.200}.")
    compressed = path.suffix.lower() in _OPENERS
    kind = Path(path.stem if compressed else path).suffix.lower()
    try:
        if path.is_dir() and kind != ".parquet":
            return _taken(_read_folder(path, text, id, encoding), text, take)
        if kind in (".csv", ".tsv", ".tab", ".txt"):
            return delimited.read_delimited(
                _Lines(path, encoding), text, id, delimiter, decimal, take
            )
        if kind in (".jsonl", ".ndjson"):
            return _read_jsonl(_Lines(path, encoding), text, take)
        if kind == ".parquet" and not compressed:
            return _read_parquet(path, text, take)
        if kind in (".xlsx", ".xlsm") and not compressed:
            return _taken(_read_excel(path, text, id, decimal, sheet), text, take)
        raise ValueError(
            "its format is unknown. Give a .csv, .tsv, .jsonl, .parquet or .xlsx file, or a folder "
            "of .txt files; or read it yourself and use Corpus.from_dataframe."
        )
    except (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


@dataclass(frozen=True)
class _Lines:
    """A file's lines, read afresh for each loop."""

    path: Path
    encoding: str

    def __iter__(self) -> Iterator[str]:
        problem = (
            f"{self.path.name} is not {self.encoding} text. Pass its encoding: encoding='cp1252' "
            "for most files from Windows, or encoding='utf-16' for Excel's Unicode text."
        )
        opener = _OPENERS.get(self.path.suffix.lower(), open)
        try:
            with opener(self.path, "rt", encoding=self.encoding) as file:
                if "\0" in (first := file.readline()):
                    raise ValueError(problem)
                yield first.lstrip("\ufeff")
                yield from file
        except UnicodeError:
            raise ValueError(problem) from None


def _read_parquet(path: Path, text: str, take: Take) -> pd.DataFrame:
    if take is None or path.is_dir():
        return _taken(pd.read_parquet(path), text, take)
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        names = file.schema_arrow.names
        column = find_column(names, text, "text")
        for batch in file.iter_batches(1000, columns=[column]):
            for value in batch[0].to_pylist():
                take(value)
        rest = file.read([name for name in names if name != column], use_pandas_metadata=True)
        frame = rest.to_pandas() if rest.num_columns else pd.DataFrame(index=range(rest.num_rows))
    return frame.assign(**{column: None})


def _taken(frame: pd.DataFrame, text: str, take: Take) -> pd.DataFrame:
    if take:
        for value in frame[find_column(frame.columns, text, "text")]:
            take(value)
    return frame


def _read_folder(folder: Path, text: str, id: str | None, encoding: str) -> pd.DataFrame:
    if id is not None:
        raise ValueError("a folder has no columns, and its file names are the ids. Leave id= out.")
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    names = [name for name in names if "/." not in f"/{name}" and (folder / name).is_file()]
    texts = [name for name in names if name.lower().endswith(".txt")]
    if not texts:
        raise ValueError("the folder has no .txt file.")
    if others := sorted(set(names) - set(texts)):
        warn(f"Skipped {len(others)} files that are not .txt: {some(others)}.")

    frame = pd.DataFrame(index=pd.Index([name[:-4] for name in texts], name="file"))
    if any("/" in name for name in texts):
        frame["folder"] = [name.rpartition("/")[0] or "." for name in texts]
    frame[text] = ["".join(_Lines(folder / name, encoding)) for name in texts]
    return frame


def _read_jsonl(lines: Iterable[str], text: str, take: Take) -> pd.DataFrame:
    records = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(
                f"line {number} is not JSON ({cause}). Give one object a line."
            ) from None
        if not isinstance(record, dict):
            raise ValueError(f'line {number} is not an object such as {{"text": "..."}}.')
        if take:
            keys = (
                [text] if text in record else [k for k in record if name_key(k) == name_key(text)]
            )
            take(record[keys[0]] if keys else None)
            record |= dict.fromkeys(keys)
        records.append(record)
    if not records:
        raise ValueError("it is empty.")
    names = dict.fromkeys(name for record in records for name in record)
    return pd.DataFrame({name: cells.series([r.get(name) for r in records]) for name in names})


def _read_excel(
    path: Path, text: str, id: str | None, decimal: str | None, sheet: str | int | None
) -> pd.DataFrame:
    try:
        with pd.ExcelFile(path, engine="openpyxl") as file:
            pages = {page.title: page for page in file.book.worksheets}
            if sheet is not None:
                title = dict(enumerate(pages)).get(sheet) if isinstance(sheet, int) else sheet
                if title not in pages:
                    raise ValueError(f"it has no sheet {sheet!r}, only {some(pages, 20)}.")
                pages = {title: pages[title]}
            sheets = {}
            for title, page in pages.items():
                page.reset_dimensions()  # some writers record too small a range
                sheets[title] = delimited.filled(enumerate(page.iter_rows(values_only=True), 1))
    except (BadZipFile, KeyError, ParseError) as error:
        raise ValueError(f"it is damaged, encrypted or not an Excel workbook ({error}).") from None

    starts = {title: delimited.header_position(rows, text) for title, rows in sheets.items()}
    found = {title: start for title, start in starts.items() if start is not None}
    if not found:
        raise delimited.no_such_column(max(sheets.values(), key=len, default=[]), text)
    if len(found) > 1:
        raise ValueError(f"sheets {some(found)} each have a column {text!r}. Choose with sheet=.")
    ((title, start),) = found.items()
    return delimited.table(sheets[title], start, text, id, decimal, dot_is_usual=True)

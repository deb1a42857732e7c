"""Reading a file or a folder of documents into a DataFrame."""

import os
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from topica.corpus.files import cells, grid
from topica.corpus.files.delimited import OnText, read_delimited
from topica.corpus.files.options import ReadOptions
from topica.corpus.files.records import read_json
from topica.corpus.files.sources import Lines, existing, naming, uncompressed
from topica.corpus.inputs import find_column, is_missing
from topica.corpus.messages import some, warn

_OF_ROWS = "columns", "skip_rows"


def read_documents(
    path: str | os.PathLike[str], options: ReadOptions, on_text: OnText = None
) -> pd.DataFrame:
    """One row a document.

    `on_text` is given each text as it is read, and the frame's own column of texts is then void.
    """
    path = existing(path)
    kind, lines = uncompressed(path).suffix.lower(), Lines(path, options.encoding)
    with naming(path):
        options.refuse(["vocabulary"], "a file of texts")
        if path.is_dir() and kind != ".parquet":
            options.refuse([*_OF_ROWS, "dates"], "a folder")
            return _handed_over(_read_folder(path, options), options.text, on_text)
        if kind in (".csv", ".tsv", ".tab", ".txt"):
            return read_delimited(lines, options, kind == ".txt", on_text)
        if kind in (".json", ".jsonl", ".ndjson"):
            options.refuse(_OF_ROWS, "JSON")
            return read_json(lines, options, kind != ".json", on_text)
        if path.suffix.lower() == ".parquet":
            options.refuse(_OF_ROWS, "Parquet")
            return _typed_parquet(_read_parquet(path, options.text, on_text), options)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _handed_over(_read_excel(path, options), options.text, on_text)
        raise ValueError(
            "its format is unknown. Give a .csv, .tsv, .txt, .json, .jsonl, .parquet or .xlsx "
            "file, a folder of .txt files, or counts in a .ldac, .uci or .mtx file; or read it "
            "yourself and use Corpus.from_dataframe."
        )


def _handed_over(frame: pd.DataFrame, text: str, on_text: OnText) -> pd.DataFrame:
    if on_text:
        for value in frame[find_column(frame.columns, text, "text")]:
            on_text(value)
    return frame


def _read_parquet(path: Path, text: str, on_text: OnText) -> pd.DataFrame:
    if on_text is None or path.is_dir():
        frame = pd.read_parquet(path)
        column = find_column(frame.columns, text, "text")
        frame[column] = pd.Series(map(cells.text_cell, frame[column]), frame.index, object)
        return _handed_over(frame, text, on_text)
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        names = file.schema_arrow.names
        column = find_column(names, text, "text")
        for batch in file.iter_batches(1000, columns=[column]):
            for value in batch[0].to_pylist():
                on_text(cells.text_cell(value))
        rest = file.read([name for name in names if name != column], use_pandas_metadata=True)
        frame = rest.to_pandas() if rest.num_columns else pd.DataFrame(index=range(rest.num_rows))
    return frame.assign(**{column: None})


def _typed_parquet(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Its columns of strings are typed as another format's would be; the rest have their types."""
    as_written = [find_column(frame.columns, options.text, "text")]
    if options.id is not None:
        as_written.append(find_column(frame.columns, options.id, "id"))
    columns: dict[str, Any] = {}
    for name, column in frame.drop(columns=as_written).reset_index(drop=True).items():
        is_text = pd.api.types.infer_dtype(column) == "string"
        columns[name] = [None if is_missing(x) else x for x in column] if is_text else column
    for name, column in cells.typed_columns(columns, options, strict=False).items():
        frame[name] = column.set_axis(frame.index)
    return frame


def _read_folder(folder: Path, options: ReadOptions) -> pd.DataFrame:
    if options.id is not None:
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
    frame[options.text] = ["".join(Lines(folder / name, options.encoding)) for name in texts]
    return frame


def _read_excel(path: Path, options: ReadOptions) -> pd.DataFrame:
    sheet, text = options.sheet, options.text
    try:
        with pd.ExcelFile(path, engine="openpyxl") as file:
            pages = {page.title: page for page in file.book.worksheets}
            if sheet is not None:
                title = dict(enumerate(pages)).get(sheet) if isinstance(sheet, int) else sheet
                if title not in pages:
                    raise ValueError(f"it has no sheet {sheet!r}, only {some(pages, 20)}.")
                pages = {title: pages[title]}
            sheets = {title: _sheet_rows(page, options) for title, page in pages.items()}
    except (BadZipFile, KeyError, ParseError) as error:
        raise ValueError(f"it is damaged, encrypted or not an Excel workbook ({error}).") from None

    if options.columns:
        titles = [title for title, rows in sheets.items() if len(rows) > 1]
    else:
        titles = [t for t, rows in sheets.items() if grid.header_position(rows, text) is not None]
    if not titles:
        raise grid.no_such_column(max(sheets.values(), key=len, default=[]), text)
    if len(titles) > 1:
        raise ValueError(f"sheets {some(titles)} each have a column {text!r}. Choose with sheet=.")
    (_, header), rest = grid.split_header(iter(sheets[titles[0]]), options)
    body = list(rest)
    if options.columns and any(not grid.is_blank(x) for _, row in body for x in row[len(header) :]):
        raise ValueError(f"the sheet has more than the {len(header)} columns that columns= names.")
    return grid.table(header, body, options)


def _sheet_rows(page: Any, options: ReadOptions) -> list[grid.Row]:
    page.reset_dimensions()  # some writers record too small a range
    rows = (
        [x.replace("_x000D_", "") if isinstance(x, str) else x for x in row]  # a carriage return
        for row in page.iter_rows(values_only=True)
    )
    return list(grid.wanted(enumerate(rows, 1), options))

"""Checks on what a user passes as texts, tokens, counts and metadata."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.messages import some

_PRINTED_LIST = re.compile(r"""\[\s*(['"])[^'"]*\1\s*(?:,?\s*['"].*['"]\s*)?\]""", re.DOTALL)


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, NA or NaT."""
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def is_frame(value: Any) -> bool:
    """Whether this is a pandas or polars DataFrame."""
    return isinstance(value, pd.DataFrame) or (
        type(value).__module__.startswith("polars") and type(value).__name__ == "DataFrame"
    )


def as_frame(frame: Any, name: str) -> pd.DataFrame:
    """A pandas copy of a frame or of a dict of columns."""
    if isinstance(frame, Mapping):
        return pd.DataFrame(dict(frame), copy=True)
    if isinstance(frame, pd.Series) and frame.name is not None:
        return frame.to_frame().copy()
    if not is_frame(frame):
        raise TypeError(f"{name} must be a pandas or polars DataFrame, not {type(frame).__name__}.")
    frame = frame.copy() if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"More than one column is named {some(repeated)}. Rename or remove one.")
    return frame


def name_key(name: object) -> str:
    """A column name without letter case or stray spaces."""
    return " ".join(str(name).split()).casefold()


def find_column(columns: Iterable[Any], name: Any, option: str) -> Any:
    """The column called `name`, or else the only one that differs from it in case or spaces."""
    columns = list(columns)
    if name in columns:
        return name
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"{option}={name!r} could mean {some(matches)}. Give the exact name.")
    raise ValueError(f"{option}={name!r} is not a column. The columns are {some(columns, 20)}.")


def as_list(values: Any, name: str) -> list[Any]:
    """An ordered collection as a list."""
    if is_frame(values):
        raise TypeError(
            f"{name} is a whole DataFrame. Pass one column, or use "
            "Corpus.from_dataframe(df, text='column')."
        )
    if isinstance(values, Mapping):
        raise TypeError(f"{name} is a dict. Pass pandas.Series({name}) to use its keys as ids.")
    if isinstance(values, Set | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list or a Series, not {type(values).__name__}.")
    return list(values)


def text_list(texts: list[Any], ids: pd.Index) -> list[str | None]:
    """The texts, with None for a missing one."""
    for row, text in enumerate(texts):
        if isinstance(text, str) or is_missing(text):
            continue
        fix = "Check that this is the text column, and convert other values to str."
        if isinstance(text, bytes):
            fix = "Decode it first: text.decode('utf-8')."
        elif isinstance(text, os.PathLike):
            fix = "To read files, use Corpus.from_file(folder)."
        elif isinstance(text, Iterable):
            fix = "For lists of tokens, use Corpus.from_tokens(token_lists)."
        raise TypeError(f"Document {some([ids[row]])} is {text!r:.60}, not a string. {fix}")
    checked = [text if isinstance(text, str) else None for text in texts]
    present = (text.strip() for text in checked if text and text.strip() not in ("", "[]"))
    if _PRINTED_LIST.fullmatch(first := next(present, "")) and all(
        map(_PRINTED_LIST.fullmatch, present)
    ):
        raise ValueError(
            f"The texts are token lists saved as strings, like {first:.60}. Use "
            "Corpus.from_tokens([ast.literal_eval(text) for text in texts])."
        )
    return checked


def token_list(tokens: Any, doc_id: object) -> list[str]:
    """One document's tokens; none for a missing document."""
    if isinstance(tokens, str):
        fix = "Corpus.from_texts(texts), or Corpus.from_tokens([text.split() for text in texts])"
        if _PRINTED_LIST.fullmatch(tokens.strip()):
            fix = "Corpus.from_tokens([ast.literal_eval(text) for text in texts])"
        raise TypeError(
            f"Document {some([doc_id])} is the string {tokens!r:.60}, not a list of tokens. "
            f"Use {fix}."
        )
    if is_missing(tokens):
        return []
    if isinstance(tokens, Mapping | Set) or not isinstance(tokens, Iterable):
        raise TypeError(f"Document {some([doc_id])} is {tokens!r:.60}, not a list of tokens.")
    tokens = list(tokens)
    if not all(issubclass(kind, str) for kind in set(map(type, tokens))):
        wrong = some(token for token in tokens if not isinstance(token, str))
        raise TypeError(
            f"Tokens must be strings, but document {some([doc_id])} has {wrong}. Give one flat "
            "list of words a document, or use Corpus.from_matrix(counts, vocabulary) for counts."
        )
    return tokens


def document_table(documents: Any, size: int, metadata: Any, id: Any = None) -> pd.DataFrame:
    """A copy of the metadata, one row a document, indexed by checked ids."""
    labels = documents.index if isinstance(documents, pd.Series | pd.DataFrame) else None
    if metadata is None:
        table = pd.DataFrame(index=pd.RangeIndex(size) if labels is None else labels.copy())
    else:
        table = as_frame(metadata, "metadata")
        if len(table) != size:
            raise ValueError(
                f"metadata has {len(table)} rows for {size} documents. Give one row a document, "
                "in the same order."
            )
        if labels is not None and not labels.equals(table.index):
            table.index = _shared_index(labels, table.index)
    if id is not None:
        table = table.set_index(find_column(table.columns, id, "id"))

    ids = table.index
    if len(blank := np.flatnonzero(ids.to_frame().isna().any(axis=1))):
        raise ValueError(f"The id is missing at positions {some(blank)}. Give each document one.")
    if ids.has_duplicates:
        raise ValueError(
            f"Document ids must be unique, but these repeat: {some(ids[ids.duplicated()].unique())}"
            ". Name a unique column with id=, or number the rows with reset_index(drop=True)."
        )
    return table


def _shared_index(a: pd.Index, b: pd.Index) -> pd.Index:
    """The ids when documents and metadata are labelled differently, if rows surely pair up."""
    positions = pd.RangeIndex(len(a))
    for plain, labelled in (a, b), (b, a):
        if plain.equals(positions) and set(labelled) != set(positions):
            return labelled
    raise ValueError(
        f"The documents are indexed {some(a)} but metadata is indexed {some(b)}. Pass "
        "metadata.loc[documents.index] to pair them by label, or list(documents) to pair by row."
    )


def word_list(vocabulary: Any) -> list[str]:
    """The vocabulary as distinct strings, in column order."""
    if isinstance(vocabulary, Mapping):
        raise TypeError(
            "vocabulary must list the words in column order. For a dict from word to column, "
            "pass sorted(vocabulary, key=vocabulary.get)."
        )
    if isinstance(vocabulary, str):
        raise TypeError("vocabulary must be a list of words, like ['oak', 'elm'], not one string.")
    words = as_list(vocabulary, "vocabulary")
    try:  # gensim reads the words of UCI files as bytes
        words = [word.decode() if isinstance(word, bytes) else word for word in words]
    except UnicodeError:
        raise ValueError("vocabulary holds bytes that are not UTF-8. Decode them first.") from None
    if wrong := [
        f"{i} ({word!r:.20})" for i, word in enumerate(words) if not isinstance(word, str)
    ]:
        raise TypeError(
            f"vocabulary must hold strings, but not at positions {', '.join(wrong[:5])}. If pandas "
            "read it, pass dtype=str and keep_default_na=False there."
        )
    if repeated := [word for word, times in Counter(words).items() if times > 1]:
        raise ValueError(f"vocabulary repeats {some(repeated)}. Sum or rename those columns.")
    return [str(word) for word in words]


def count_matrix(counts: Any, vocabulary: list[str]) -> sparse.csr_array:
    """A canonical CSR copy: int32 if every value is a whole number that fits, else float64."""
    if isinstance(counts, pd.DataFrame):
        names = list(counts.columns)
        if names != vocabulary and set(names) == set(vocabulary):
            raise ValueError("counts has its columns in another order: pass counts[vocabulary].")
    if not sparse.issparse(counts):
        try:
            counts = np.asarray(counts)
        except ValueError:
            raise ValueError("counts must have rows of equal length, one entry a word.") from None
    if counts.dtype.kind not in "biuf":
        raise TypeError(f"counts must hold real numbers, not {counts.dtype}. Convert with astype.")
    if counts.ndim != 2:
        raise ValueError(f"counts must be documents x words, but its shape is {counts.shape}.")
    if counts.shape[1] != len(vocabulary):
        hint = " Pass counts.T: rows are documents." * (counts.shape[0] == len(vocabulary))
        raise ValueError(f"counts has {counts.shape[1]} columns for {len(vocabulary)} words.{hint}")

    if sparse.issparse(counts):
        counts = counts.copy()
        if counts.format in ("csr", "csc"):
            try:
                counts.check_format(full_check=True)
            except ValueError as error:
                raise ValueError(f"counts is not a valid sparse matrix: {error}.") from None
        if not getattr(counts, "has_canonical_format", True):
            counts = counts.astype(np.float64)  # repeated entries could overflow a narrow type
    elif counts.dtype == np.float16:
        counts = counts.astype(np.float32)
    matrix = sparse.csr_array(counts)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()

    data = matrix.data
    if len(bad := np.flatnonzero(~np.isfinite(data) | (data < 0))):
        row = np.searchsorted(matrix.indptr, bad[0], side="right") - 1
        raise ValueError(
            f"counts must be finite and not negative, but row {row} has {data[bad[0]]} for "
            f"{vocabulary[matrix.indices[bad[0]]]!r} ({len(bad)} such entries)."
        )
    integral = data.dtype.kind != "f" or bool((data == np.floor(data)).all())
    fits = float(data.max(initial=0)) < 2**31
    index = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    parts = (
        data.astype(np.int32 if integral and fits else np.float64, copy=False),
        matrix.indices.astype(index, copy=False),
        matrix.indptr.astype(index, copy=False),
    )
    return sparse.csr_array(parts, shape=matrix.shape)


def row_positions(rows: Any, ids: pd.Index) -> np.ndarray:
    """The positions that a mask, slice or list of positions selects."""
    if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
        if rows.hasnans:
            raise ValueError("The mask has missing values. Decide them with mask.fillna(False).")
        if len(rows) == len(ids) and not rows.index.equals(ids):
            _shared_index(ids, rows.index)
        rows = rows.to_numpy(bool)
    positions = np.arange(len(ids))
    chosen = positions[rows] if isinstance(rows, slice) else np.asarray(rows)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise TypeError(
            "rows must be a boolean mask or a list of positions. To select by id, pass "
            "corpus.metadata.index.isin(ids)."
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != len(ids):
            raise ValueError(
                f"The mask has {len(chosen)} entries for {len(ids)} documents. Build it from "
                "corpus.metadata, which leaves out dropped documents."
            )
        chosen = positions[chosen]
    if not chosen.size:
        raise ValueError("rows selects no document.")
    if len(outside := chosen[(chosen >= len(ids)) | (chosen < -len(ids))]):
        raise ValueError(f"Positions {some(outside)} are outside the {len(ids)} documents.")
    chosen = positions[chosen]
    if len(repeated := np.flatnonzero(np.bincount(chosen) > 1)):
        raise ValueError(f"Positions {some(repeated)} repeat, but document ids must stay unique.")
    return chosen

"""A saved fit's corpus, made again from the file that was fitted and the fit's own recipe."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus import Corpus, inputs
from topica.corpus.align import align
from topica.corpus.files.options import ReadOptions
from topica.corpus.files.reading import read_documents
from topica.corpus.text.order import TokenOrder
from topica.corpus.text.segmentation import PARENT
from topica.fitted.documents import find_rows


def read(path: Path, reading: dict[str, Any]) -> tuple[pd.Series, pd.DataFrame]:
    """A file's texts and its other columns, both by id."""
    frame = read_documents(path, ReadOptions(**reading))
    texts = frame.pop(inputs.find_column(frame.columns, reading["text"], "text"))
    table = inputs.document_table(None, len(frame), frame, reading["id"])
    return texts.set_axis(table.index), table


def metadata(fit: Any, path: Path, reading: dict[str, Any]) -> pd.DataFrame:
    """The file's columns under the fit's ids. A passage has its parent's."""
    table = read(path, reading)[1]
    return table.take(find_rows(_sources(fit, table), table.index)).set_axis(fit.doc_ids)


def corpus(fit: Any, path: Path, reading: dict[str, Any]) -> Corpus:
    texts, table = read(path, reading)
    sources = _sources(fit, table)
    rows = find_rows(sources.unique(), table.index)
    counted = align(texts.iloc[rows], fit.vocabulary, fit._recipe)
    counted.metadata = table.take(rows)
    if sources is fit.doc_ids:
        return counted
    # The fit knows each passage's number of tokens, and so where it was cut.
    parents, order = pd.factorize(sources)[0], counted._order
    assert order is not None
    totals = np.bincount(parents, fit._lengths)
    if (np.diff(parents) < 0).any() or not np.array_equal(totals, np.diff(order.offsets)):
        raise ValueError(
            f"The fit's passages do not add up to the documents of {str(path)!r}. Give the file "
            "that was fitted; if only some passages were fitted, quote them from Python."
        )
    offsets = np.append(0, np.cumsum(fit._lengths)).astype(np.int64)
    passages = counted._cut_at(TokenOrder(order.ids, offsets, order.sentence_starts), parents)
    described = passages.metadata.set_axis(fit.doc_ids)
    return Corpus._from_parts(
        passages.counts, fit.vocabulary, described, fit._recipe, passages._order, passages._texts
    )


def _sources(fit: Any, table: pd.DataFrame) -> pd.Index:
    """For each of the fit's documents, the id in the file. That may hold passages itself."""
    if PARENT in fit._metadata and PARENT not in table:
        return pd.Index(fit._metadata[PARENT])
    return fit.doc_ids

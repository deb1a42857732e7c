"""Finding a fit's top documents in the corpus that a user says it was fitted to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.inputs import provenance
from topica.corpus import Corpus, inputs
from topica.corpus.align import align
from topica.corpus.display import excerpt
from topica.corpus.messages import some, warn
from topica.display import cards
from topica.fitted.ranking import top_indices
from topica.fitted.topics import Topics

PER_TOPIC, LENGTH, MAX_COLUMNS = 8, 500, 8


def top_documents(fit: Topics, corpus: Any) -> list[list[dict[str, Any]]]:
    """For each topic, its leading documents: id, share, metadata and the start of the text."""
    shares = fit._require_doc_topic("Quoting documents")
    sources, which, rows = _locate(fit, corpus)

    def described(i: int, k: int) -> dict[str, Any]:
        source, row, id = sources[which[i]], int(rows[i]), fit.doc_ids[i]
        cells = cards.cells(source.metadata.iloc[[row], :MAX_COLUMNS], 40)
        return {
            "id": cards.clipped(" ".join(map(str, id if isinstance(id, tuple) else [id])), 80),
            "share": round(float(shares[i, k]), 4),
            "about": [f"{cards.clipped(name, 30)}: {x}" for name, (x,) in cells.items() if x],
            "text": excerpt(source, row, LENGTH),
        }

    return [
        [described(i, k) for i in top_indices(shares[None, :, k], PER_TOPIC)[0]]
        for k in range(fit.num_topics)
    ]


def recounted(fit: Any, frame: pd.DataFrame, text: str, id: str | None) -> Corpus:
    """The fit's documents from a table of texts, counted by the fit's own recipe."""
    texts = frame.pop(inputs.find_column(frame.columns, text, "text"))
    table = inputs.document_table(None, len(frame), frame, id)
    rows = _rows(fit.doc_ids, table.index)
    table = table.take(rows)
    counted = align(texts.iloc[rows].set_axis(table.index), fit.vocabulary, fit._recipe)
    counted.metadata = table
    return counted


def _locate(fit: Topics, corpus: Any) -> tuple[list[Corpus], np.ndarray, np.ndarray]:
    """The corpora, and for each of the fit's documents which one has it, in which row."""
    made, ids = provenance(fit), fit.doc_ids
    if isinstance(corpus, Mapping) and fit._metadata is not None and _is_stacked(fit):
        names = list(made["corpora"])
        if set(corpus) != set(names):
            raise ValueError(f"corpus must name the fit's corpora, {names}, not {list(corpus)}.")
        which = np.array([names.index(name) for name, _ in ids])
        rows = np.zeros(len(ids), int)
        for i, name in enumerate(names):
            own = pd.Index([id[1] for id in ids[which == i]])
            rows[which == i] = _checked_rows(own, corpus[name], made["corpora"][name])
        return [corpus[name] for name in names], which, rows
    return [corpus], np.zeros(len(ids), int), _checked_rows(ids, corpus, made.get("corpus"))


def _is_stacked(fit: Any) -> bool:
    return bool(hasattr(fit, "_record") and fit._record.corpus_recipes)


def _checked_rows(ids: pd.Index, corpus: Any, fingerprint: str | None) -> np.ndarray:
    if not isinstance(corpus, Corpus):
        raise TypeError(f"corpus must be the Corpus that was fitted, not {type(corpus).__name__}.")
    rows = _rows(ids, corpus.metadata.index)
    fitted = corpus
    if not np.array_equal(rows, np.arange(len(corpus))):
        fitted = Corpus._from_parts(
            corpus._rows[rows], corpus.vocabulary, corpus.metadata.take(rows)
        )
    # Positions as ids match any corpus, so the ids alone prove nothing.
    if fingerprint and fitted._fingerprint() != fingerprint:
        warn(
            "This corpus's counts are not those that were fitted. Documents are quoted by id, so "
            "check that its ids name the same documents."
        )
    return rows


def _rows(ids: pd.Index, index: pd.Index) -> np.ndarray:
    rows = index.get_indexer(ids)
    if (rows < 0).any():
        raise ValueError(
            f"The corpus lacks the fit's documents {some(ids[rows < 0])}; its ids start "
            f"{some(index, 3)}. Give the corpus that was fitted, with the same id column."
        )
    return rows

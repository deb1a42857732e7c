"""How a corpus shows itself, as text and in a notebook."""

import numpy as np

from topica.corpus.base import CorpusBase
from topica.corpus.messages import some
from topica.display import cards

SHOWN = 5


def sizes(corpus: CorpusBase) -> str:
    total, weighted = corpus._rows.sum(), corpus._rows.dtype.kind == "f"
    size = f"total weight {total:,.6g}" if weighted else f"{total:,} tokens"
    num_docs, num_words = corpus._rows.shape
    parts = [f"{num_docs:,} documents, {num_words:,} words, {size}"]
    if corpus._removed:
        parts.append(removals(corpus))
    if len(corpus.dropped):
        parts.append(f"{len(corpus.dropped):,} dropped")
    if len(corpus.metadata.columns):
        parts.append(f"metadata: {some(corpus.metadata.columns, 8)}")
    return "; ".join(parts)


def removals(corpus: CorpusBase) -> str:
    """How many tokens cleaning and pruning removed, by cause."""
    causes = ", ".join(f"{count:,} as {cause}" for cause, count in corpus._removed.items())
    return f"tokens removed: {causes}"


def excerpt(corpus: CorpusBase, row: int, length: int) -> str:
    """The start of a document's text; failing that of its tokens, or else its commonest words."""
    if corpus._texts is not None:
        text = " ".join((corpus._texts[row] or "")[: 4 * length].split())
    elif (order := corpus._order) is not None:
        ids = order.ids[order.offsets[row] : order.offsets[row + 1]][:length]
        text = " ".join(corpus.vocabulary[j] for j in ids)
    else:
        counts = corpus._rows[np.array([row])]
        top = np.argsort(-counts.data, kind="stable")[:length]
        text = ", ".join(
            f"{corpus.vocabulary[counts.indices[i]]} ({counts.data[i]:g})" for i in top
        )
    return cards.clipped(text, length)


def card(corpus: CorpusBase) -> cards.Card:
    head = corpus.metadata.iloc[:SHOWN, :8]
    first = {"Document id": [str(id) for id in head.index], **cards.cells(head, 40)}
    first["Document text"] = [excerpt(corpus, row, 120) for row in range(len(head))]
    dropped = corpus.dropped["reason"].value_counts().rename("documents").reset_index()
    tables = {"First documents": first, "Dropped": cards.cells(dropped)}
    return cards.Card(type(corpus).__name__, [f"{sizes(corpus)}."], tables)

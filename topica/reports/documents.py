"""The report's quotations: each topic's top documents, with its words marked."""

from typing import Any

import numpy as np

from topica.display import cards, highlighting
from topica.fitted import word_topics
from topica.fitted.documents import Documents
from topica.fitted.ranking import floor_ties, top_indices
from topica.fitted.topics import Topics

PER_TOPIC, LENGTH, MAX_COLUMNS = 8, 1000, 8
MARKED = 50  # most of a top document's tokens are the topic's, so only its leading words are marked


def top_documents(fit: Topics, documents: Documents) -> list[list[dict[str, Any]]]:
    """For each topic: id, share, metadata, text, and where each of its `marks` starts and stops."""
    shares = fit._require_doc_topic("Quoting documents")
    leading = [documents.leading(shares[:, k], PER_TOPIC).tolist() for k in range(fit.num_topics)]
    rows = np.unique(np.concatenate(leading))
    place = {row: i for i, row in enumerate(rows.tolist())}
    cells = cards.cells(documents.metadata(rows).iloc[:, :MAX_COLUMNS], 40)
    columns = {word: j for j, word in enumerate(fit.vocabulary)}
    quoted = [word_topics.in_vocabulary(q, columns) for q in documents.quotations(rows, LENGTH)]
    weights, (codes, topics) = np.abs(fit.topic_word), word_topics.own_topics(fit)
    top, ties = top_indices(weights, MARKED), floor_ties(weights)

    def described(row: int, k: int) -> dict[str, Any]:
        i, id = place[row], fit.doc_ids[row]
        quotation, tokens = quoted[i]
        marked = np.isin(tokens, top[k]) & ~ties[k, tokens]
        if not fit._signed:
            own = word_topics.responsibilities(shares[row], topics[codes[row]], tokens)
            marked &= own.argmax(1) == k
        spans = [span for span, mark in zip(quotation.spans, marked, strict=True) if mark]
        sizes = [len(part) for part, _ in highlighting.split(quotation.text, spans)]
        return {
            "id": cards.clipped(" ".join(map(str, id if isinstance(id, tuple) else [id])), 80),
            "share": round(float(shares[row, k]), 4),
            "about": [f"{cards.clipped(name, 30)}: {x[i]}" for name, x in cells.items() if x[i]],
            "text": quotation.text + " …" * (not quotation.whole),
            "marks": np.cumsum(sizes[:-1], dtype=int).tolist(),
        }

    return [[described(row, k) for row in own] for k, own in enumerate(leading)]

"""The counts and words of other libraries' corpora. Neither library is imported."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from scipy import sparse

from topica.corpus import inputs


def gensim_matrix(bow: Any, dictionary: Any) -> tuple[sparse.csr_array, list[str]]:
    """Columns follow the dictionary's ids, which may have gaps."""
    if not isinstance(dictionary, Mapping) or not all(isinstance(i, Integral) for i in dictionary):
        raise TypeError("dictionary must be a gensim Dictionary, or a dict from id to word.")
    ids = sorted(dictionary)
    column = {id: j for j, id in enumerate(ids)}
    columns, values, offsets = [], [], [0]
    for row, document in enumerate(inputs.as_list(bow, "bow")):
        for pair in document if hasattr(document, "__iter__") else [document]:
            if not (
                isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Real)
            ):
                raise TypeError(
                    f"Document {row} holds {pair!r:.60}, not an (id, count) pair. Pass "
                    "[dictionary.doc2bow(tokens) for tokens in texts], or use Corpus.from_tokens."
                )
            if pair[0] not in column:
                raise ValueError(
                    f"Document {row} has the word id {pair[0]!r}, which the dictionary lacks. "
                    "After filtering a dictionary, run doc2bow again."
                )
            columns.append(column[pair[0]])
            values.append(pair[1])
        offsets.append(len(columns))
    counts = sparse.csr_array((values, columns, offsets), (len(offsets) - 1, len(ids)), float)
    return counts, [dictionary[id] for id in ids]


def sklearn_words(vectorizer: Any) -> list[str]:
    if not hasattr(vectorizer, "get_feature_names_out"):
        raise TypeError(
            "vectorizer must be the fitted CountVectorizer or TfidfVectorizer that made the "
            f"counts, not {type(vectorizer).__name__}. A HashingVectorizer keeps no words."
        )
    return list(vectorizer.get_feature_names_out())

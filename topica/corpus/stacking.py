"""The names, words and metadata of several corpora that are stacked as one."""

from collections.abc import Mapping

import pandas as pd

COLUMN = "corpus"


def check_names(corpora: object) -> None:
    if not isinstance(corpora, Mapping):
        raise TypeError(f'Name each corpus, as in {{"en": a, "zh": b}}; got {corpora!r:.60}.')
    if len(corpora) < 2:
        raise ValueError(f"Two or more corpora are needed, not {len(corpora)}.")
    for name in corpora:
        if not isinstance(name, str) or not name or ":" in name:
            raise ValueError(f"A corpus's name must be a string without a colon, not {name!r}.")


def stack_words(vocabularies: Mapping[str, list[str]]) -> list[str]:
    return [f"{name}:{word}" for name, words in vocabularies.items() for word in words]


def stack_metadata(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables in turn, indexed by (name, id), with the name also as a column."""
    for name, table in tables.items():
        if COLUMN in table:
            raise ValueError(f"The corpus {name!r} has a metadata column {COLUMN!r}; rename it.")
    frames = list(tables.values())
    shared = set.intersection(*(set(frame.columns) for frame in frames))
    # The gaps in a column that only some corpora have would turn its integers into floats.
    frames = [
        frame.astype({c: object for c in frame if c not in shared and frame[c].dtype.kind in "iub"})
        for frame in frames
    ]
    metadata = pd.concat([f.set_axis(f.index.to_flat_index()) for f in frames], keys=list(tables))
    metadata[COLUMN] = pd.Categorical(metadata.index.get_level_values(0), list(tables))
    return metadata

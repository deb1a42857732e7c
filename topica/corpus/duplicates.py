"""Finding the documents that repeat an earlier one."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.messages import some, warn
from topica.corpus.text.order import TokenOrder

COLUMN = "duplicate_of"
# Short answers repeat by chance: "none", "too many". A placeholder or a double export does more.
_WARN_SHARE, _WARN_COPIES = 0.02, 10


def text_keys(texts: Iterable[str | None]) -> np.ndarray:
    """A 128-bit digest of each text, less the white space at its ends."""
    return _digests((text or "").strip().encode(errors="surrogatepass") for text in texts)


def token_keys(order: TokenOrder) -> np.ndarray:
    return _digests(order.ids[a:b].tobytes() for a, b in pairwise(order.offsets))


def count_keys(counts: Any) -> np.ndarray:
    """The same for rows of counts, which are read a block at a time."""

    def rows() -> Iterator[bytes]:
        for start in range(0, counts.shape[0], 10_000):
            block = counts[np.arange(start, min(start + 10_000, counts.shape[0]))].sorted_indices()
            for a, b in pairwise(block.indptr):
                yield block.indices[a:b].astype(np.int64).tobytes() + block.data[a:b].tobytes()

    return _digests(rows())


def _digests(items: Iterable[bytes]) -> np.ndarray:
    digests = bytearray()
    for item in items:
        digests += hashlib.blake2b(item, digest_size=16).digest()
    return np.frombuffer(digests, "V16")


def table(keys: np.ndarray, ids: pd.Index, rows: np.ndarray | None = None) -> pd.DataFrame:
    """Each document whose key an earlier one has, with the id of the first.

    The keys are those of `rows`, by default all.
    """
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[inverse] != np.arange(len(keys)))
    ids = ids if rows is None else ids[rows]
    return pd.DataFrame({COLUMN: ids.to_flat_index()[firsts[inverse[repeats]]]}, ids[repeats])


def among_texts(texts: Sequence[str | None], ids: pd.Index) -> pd.DataFrame:
    """Python's own hash, which is quick, rules out most texts before any is digested."""
    hashes = np.fromiter((hash(text and text.strip()) for text in texts), np.int64, len(texts))
    ordered = np.sort(hashes)
    rows = np.flatnonzero(np.isin(hashes, ordered[1:][np.diff(ordered) == 0], kind="sort"))
    return table(text_keys(texts[row] for row in rows.tolist()), ids, rows)


def warn_if_many(repeats: pd.DataFrame, ids: pd.Index, texts: Any = None) -> None:
    copies = repeats[COLUMN].value_counts()
    if len(repeats) and (len(repeats) >= _WARN_SHARE * len(ids) or copies.iloc[0] >= _WARN_COPIES):
        first = copies.index[0]
        shown = f"that of document {some([first])}"
        if texts is not None:
            shown = some([texts[ids.get_loc(first)]])
        warn(
            f"{len(repeats)} of {len(ids)} texts repeat an earlier one, most often {shown} "
            f"({copies.iloc[0] + 1} times). Repeated texts can become a topic of their own; "
            "corpus.duplicates lists them, and corpus.deduplicate() drops them."
        )

"""The arguments of `Topics`, checked and copied."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def matrix(values: Any, name: str, signed: bool) -> np.ndarray:
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a dense array of numbers: {error}") from error
    if array.ndim != 2 or 0 in array.shape:
        raise ValueError(f"{name} must be a non-empty 2-D array; its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity; the fit that made it may have diverged.")
    if not signed:
        if (array < 0).any():
            raise ValueError(
                f"{name} has negative values. Exponentiate log probabilities first; for LSA-like "
                "weights use topica.Topics(..., signed=True)."
            )
        totals = array.sum(1, keepdims=True)
        if not totals.all():
            rows = np.flatnonzero(totals == 0)[:5].tolist()
            raise ValueError(f"{name} is all zero in rows {rows}; leave those rows out.")
        # Rows that already sum to 1 keep their bits, so saving and loading changes nothing.
        array /= np.where(np.abs(totals - 1) < 1e-12, 1, totals)
    array.flags.writeable = False
    return array


def strings(values: Any, name: str, size: int, owner: str, unit: str) -> Sequence[str]:
    # A set or a word-to-column dict has no order that can be trusted to match the columns.
    if isinstance(values, str | bytes | set | frozenset | dict) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of str, in order, not {type(values).__name__}.")
    items = list(values)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{name} must be a list of str, in order; it holds {item!r}.")
    if len(items) != size:
        raise ValueError(f"{name} has {len(items)} entries but {owner} has {size} {unit}.")
    if len(set(items)) != size:
        repeated = [item for item, times in Counter(items).items() if times > 1]
        raise ValueError(f"{name} repeats {repeated[:5]}; its entries must be distinct.")
    return tuple(map(str, items))


def document_ids(doc_ids: Any, metadata: pd.DataFrame | None, num_docs: int) -> pd.Index:
    if metadata is not None and not isinstance(metadata, pd.DataFrame):
        raise TypeError(f"metadata must be a pandas DataFrame, not {type(metadata).__name__}.")
    if doc_ids is None:
        doc_ids = pd.RangeIndex(num_docs) if metadata is None else metadata.index
    ids = doc_ids if isinstance(doc_ids, pd.Index) else pd.Index(doc_ids)
    if len(ids) != num_docs:
        raise ValueError(f"There are {len(ids)} document ids but doc_topic has {num_docs} rows.")
    if not ids.is_unique:
        repeated = ids[ids.duplicated()].unique()[:5].tolist()
        raise ValueError(f"Document ids repeat {repeated}; they must be distinct.")
    if metadata is not None and not metadata.index.equals(ids):
        raise ValueError("metadata must be indexed by doc_ids, in order: use metadata.loc[ids].")
    return ids


def totals(values: Any, name: str, size: int) -> np.ndarray | None:
    if values is None:
        return None
    array = np.array(values, dtype=np.float64).ravel()
    if array.size != size or not (np.isfinite(array) & (array >= 0)).all() or not array.any():
        raise ValueError(f"{name} must be {size} finite, non-negative numbers, not all zero.")
    array.flags.writeable = False
    return array

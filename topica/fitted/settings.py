"""A model's settings as JSON."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from topica.fitted.vectors import WordVectors

ARRAY, STORED, VECTORS, UNSAVED = _MARKS = "$array", "$stored", "$vectors", "$unsaved"
INLINE = 1000  # a larger array goes beside the JSON, which must stay quick to read
Arrays = dict[str, np.ndarray]


def encode_settings(value: Any, arrays: Arrays | None = None) -> Any:
    """Strict JSON. What cannot be stored, such as a function, leaves only its type's name.

    A large array leaves its digest, under which it is put into `arrays`.
    """
    if isinstance(value, WordVectors):
        return {VECTORS: [value.words, encode_settings(value.matrix, arrays)]}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [encode_settings(item, arrays) for item in value]
    if isinstance(value, Mapping) and all(isinstance(k, str) and k not in _MARKS for k in value):
        return {key: encode_settings(item, arrays) for key, item in value.items()}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and np.isfinite(array).all():
            if array.size <= INLINE:
                return {ARRAY: array.tolist()}
            kind = f"{array.dtype.str} {array.shape}".encode()
            digest = hashlib.sha256(kind + array.tobytes()).hexdigest()
            if arrays is not None:
                arrays[digest] = array.copy()
            return {STORED: digest}
    return {UNSAVED: type(value).__name__}


def decode_settings(value: Any, arrays: Arrays) -> Any:
    """The inverse of `encode_settings`; LookupError if something was not stored."""
    if isinstance(value, list):
        return [decode_settings(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if UNSAVED in value:
        raise LookupError(f"a setting of type {value[UNSAVED]}")
    if ARRAY in value:
        return np.array(value[ARRAY])
    if STORED in value:
        return arrays[value[STORED]]
    if VECTORS in value:
        words, matrix = decode_settings(value[VECTORS], arrays)
        return WordVectors.of(dict(zip(words, matrix, strict=True)))
    return {key: decode_settings(item, arrays) for key, item in value.items()}

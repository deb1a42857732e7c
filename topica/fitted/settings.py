"""A model's settings as JSON, and checks that several models share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

ARRAY, UNSAVED = "$array", "$unsaved"


def encode_settings(value: Any) -> Any:
    """Strict JSON. What cannot be stored, such as a function, leaves only its type's name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [encode_settings(item) for item in value]
    if isinstance(value, Mapping) and all(
        isinstance(k, str) and k not in (ARRAY, UNSAVED) for k in value
    ):
        return {key: encode_settings(item) for key, item in value.items()}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and np.isfinite(array).all():
            return {ARRAY: array.tolist()}
    return {UNSAVED: type(value).__name__}


def decode_settings(value: Any) -> Any:
    """The inverse of `encode_settings`; LookupError if something was not stored."""
    if isinstance(value, list):
        return [decode_settings(item) for item in value]
    if not isinstance(value, dict):
        return value
    if UNSAVED in value:
        raise LookupError(f"a setting of type {value[UNSAVED]}")
    if ARRAY in value:
        return np.array(value[ARRAY])
    return {key: decode_settings(item) for key, item in value.items()}

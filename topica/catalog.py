"""What each built-in model is for."""

import inspect

import pandas as pd

from topica import models


def list_models() -> pd.DataFrame:
    """The built-in models by name: each one's `purpose`, what it `needs`, and its `settings`."""
    rows = {}
    for name in vars(models)["__all__"]:  # in the registry's order
        kind = getattr(models, name)
        rows[name] = kind.purpose, kind.needs, ", ".join(inspect.signature(kind).parameters)
    columns = ["purpose", "needs", "settings"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("model")

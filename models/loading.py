"""Opening a saved fit, and finding the model that made it."""

import inspect
import os
from typing import Any

from topica import models
from topica.fitted import storage
from topica.fitted.fit import Fit
from topica.fitted.model import Model
from topica.fitted.record import Record
from topica.fitted.settings import decode_settings, encode_settings
from topica.inference.options import Options


def load(path: str | os.PathLike[str], program: Any = None) -> Fit:
    """Open a fit that `Fit.save` wrote. No code is ever read from the file.

    Parameters
    ----------
    path
    program : callable or Model, optional
        For your own model, which needs it to transform or simulate: the program, or the `Model`
        if it had a guide, an adapter, its own `prepare`, or a setting that JSON cannot hold.
    """
    record, topic_names, side = storage.read(path)
    saved = record.provenance
    try:
        model = None
        if saved["built_in"] and saved["model"] in models.__all__:
            kind = getattr(models, saved["model"])
            settings = decode_settings(saved["settings"], record.arrays)
            if "num_topics" not in inspect.signature(kind).parameters:
                del settings["num_topics"]  # its other settings decide that
            model = kind(**settings)
            model = model._replace(seed=saved["seed"])
        own = {k: v for k, v in saved["options"].items() if k not in ("init", "optimizer")}
        options = Options(**own)
        fit = (model.result_type if model else Fit)(record, model, options)
        fit.topic_names = topic_names
        fit = fit if side is None else fit[side]
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise storage.damaged(path, error) from error
    if program is None:
        return fit
    if model is not None:
        raise ValueError(f"{str(path)!r} holds a built-in {saved['model']}; leave out program=")
    model = _users_model(program, record)
    fit = model.result_type(record, model, options)
    fit.topic_names = topic_names
    fit._plan()  # refuses a program with other sites
    return fit if side is None else fit[side]


def _users_model(program: Any, record: Record) -> Model:
    saved = record.provenance
    if isinstance(program, Model):
        given = {"num_topics": program.num_topics, **encode_settings(program.settings)}
        if changed := [
            k for k in {**given, **saved["settings"]} if given.get(k) != saved["settings"].get(k)
        ]:
            raise ValueError(f"this Model differs from the one that was fitted in {changed}")
        return program._replace(seed=saved["seed"])
    try:
        if saved["needs_model"]:
            raise LookupError("a guide, an adapter or its own prepare")
        settings = decode_settings(saved["settings"], record.arrays)
    except LookupError as error:
        raise ValueError(
            f"the fitted model had {error}, which a file cannot hold; pass the whole model, as "
            "program=topica.Model(...)"
        ) from None
    return Model(program, settings.pop("num_topics"), seed=saved["seed"], settings=settings)

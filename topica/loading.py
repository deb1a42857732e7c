"""Opening a saved fit, and finding the model that made it."""

import inspect
import os
from typing import Any

from topica import models
from topica.fitted import provenance, storage
from topica.fitted.fit import Fit
from topica.fitted.model import Model
from topica.fitted.record import Record
from topica.fitted.settings import decode_settings, encode_settings
from topica.fitted.truncated import TruncatedFit


def load(path: str | os.PathLike[str], program: Any = None) -> Fit:
    """Open a fit that `Fit.save` wrote. No code is ever read from the file, or named by it.

    Parameters
    ----------
    path
    program : callable, Model or subclass of Model, optional
        For your own model, which needs it to transform, to simulate and to give its own results.
        Give the program; or the `Model`, if it had a guide, an adapter, its own `prepare`, or a
        setting that JSON cannot hold; or your subclass, which is called with the saved settings.
    """
    record, topic_names, part = storage.read(path)
    saved = record.provenance

    def result(model: Model | None) -> Fit:
        options = provenance.restore_options(saved["options"])
        plain = TruncatedFit if "topic_rows" in saved else Fit
        kind = plain if model is None or model.result_type is Fit else model.result_type
        fit = kind(record, model, options)
        fit.topic_names = topic_names
        return fit if part is None else fit[part]

    try:
        built_in = saved["built_in"] and saved["model"] in dir(models)
        fit = result(_rebuild(getattr(models, saved["model"]), record) if built_in else None)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise storage.damaged(path, error) from error
    if program is None:
        return fit
    if built_in:
        raise ValueError(f"{str(path)!r} holds a built-in {saved['model']}; leave out program=")
    fit = result(_users_model(program, record))
    fit._plan()  # refuses a program with other sites
    return fit


def _rebuild(kind: type[Model], record: Record) -> Model:
    settings = decode_settings(record.provenance["settings"], record.arrays)
    if "num_topics" not in inspect.signature(kind).parameters:
        del settings["num_topics"]  # its other settings decide that
    return kind(**settings)._replace(seed=record.provenance["seed"])


def _users_model(program: Any, record: Record) -> Model:
    saved = record.provenance
    if inspect.isclass(program) and issubclass(program, Model):
        try:
            return _rebuild(program, record)
        except (LookupError, TypeError) as error:
            raise ValueError(
                f"a {program.__name__} cannot be built from the saved settings of a "
                f"{saved['model']} ({error}); pass the model that was fitted as program="
            ) from error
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

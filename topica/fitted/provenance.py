"""How a fit was made: what its file records, and what its checkpoint must agree on."""

import hashlib
import platform
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import numpyro
from scipy import sparse

import topica
from topica.corpus import Corpus, stack
from topica.fitted.settings import encode_settings
from topica.inference.data.blocks import Data
from topica.inference.options import Options
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import float_type

if TYPE_CHECKING:
    from topica.fitted.model import Model


def provenance(
    model: "Model", corpus: Corpus, options: Options, init: Any, arrays: dict[str, np.ndarray]
) -> dict[str, Any]:
    kind = type(model)
    prepares = kind.prepare is not topica.Model.prepare
    sides = {name: stack.unstack(corpus, name)._fingerprint() for name in corpus._sides or ()}
    used = {**vars(options), "init": init if isinstance(init, str) else "given topics"}
    for name in ("progress", "devices", "checkpoint", "checkpoint_every"):
        del used[name]
    used["optimizer"] = options.optimizer and "the user's"
    modules = {"topica": topica, "jax": jax, "numpyro": numpyro, "numpy": np}
    return {
        "model": kind.__name__,
        "built_in": kind.__module__.startswith("topica.models."),
        "needs_model": model.guide is not None or model.adapter is not None or prepares,
        "settings": {"num_topics": model.num_topics, **encode_settings(model.settings, arrays)},
        "options": used,
        "seed": model.seed,
        "versions": {
            "python": platform.python_version(),
            **{name: module.__version__ for name, module in modules.items()},
        },
        "device": (options.devices or jax.devices())[0].device_kind,
        "precision": float_type().name,
        "corpus": corpus._fingerprint(),
        **({"corpora": sides} if sides else {}),
    }


def identity(made: dict[str, Any], plan: Plan, data: Data, init: Any) -> dict[str, Any]:
    """From a fit's `provenance`, all that decides its passes. `max_passes` may be raised."""

    def digest(array: np.ndarray) -> str:
        return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()

    structures: list[Any] = [structure for structure in (plan.structure, plan.guide) if structure]
    return {
        **{name: made[name] for name in ("model", "seed", "precision", "versions")},
        **{f"the setting {name}": value for name, value in made["settings"].items()},
        **{n: made["options"][n] for n in ("tol", "batch_size", "learning_rate", "optimizer")},
        "init": digest(init) if isinstance(init, np.ndarray) else init,
        "the number of documents": data.num_docs,
        "the number of words": data.counts.shape[1],
        "the corpus's fingerprint": made["corpus"],
        "storage": "memory" if sparse.issparse(data.counts) else "disk",
        **{f"the covariate {key}": digest(array) for key, array in data.covariates.items()},
        "program": [structure.identity[0] for structure in structures],
    }

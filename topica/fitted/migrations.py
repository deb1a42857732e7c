"""The built-in programs as topica 0.1 had them, for the fits and checkpoints that it saved.

They had no hyperpriors. What is now a hyperparameter was a param, or was set by a rule. DTM's
walk was Gaussian, ProdLDA reported its pure topics, TBIP's authors were equally verbose, and
InfoCTM's profiles of words had no sign. Fewer of a user's sites were conjugate, and NumPyro's own
likelihoods took the general route.
"""

import ast
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.primitives import Messenger

from topica.fitted.record import Record
from topica.fitted.spec import ModelSpec
from topica.inference.tracing.docs import Docs
from topica.inference.tracing.plan import Route
from topica.inference.tracing.program import unwrap
from topica.inference.tracing.routing import SavedRoutes

PROGRAMS = 2  # the version of the built-in programs
_PARAMS = "alpha", "concentration", "drift", "mean", "scale_tril", "slope_scale", "spread"
Spec = TypeVar("Spec", bound=ModelSpec)


def version(model: ModelSpec) -> int:
    return getattr(model.program, "topica_version", PROGRAMS)


def as_fitted(model: Spec, record: Record) -> Spec:
    """The model with the program and the routes that it had in this fit."""
    routes = record.plan["route"]
    gaussian = frozenset(routes.index[routes.isin([Route.OPTAX, Route.NEWTON])])
    general = bool(routes.isin([Route.SVI, Route.GUIDE]).any())
    return _as_version(model, record.provenance["programs"], SavedRoutes(general, gaussian))


def as_checkpointed(model: Spec, header: Mapping[str, Any]) -> Spec:
    """Likewise, from a checkpoint's header. Black-box SVI has a pace, and counts no steps."""
    found = (re.search(r"\['state'\]\[(.+)\]\.loc$", name) for name in header["arrays"])
    gaussian = frozenset(ast.literal_eval(match[1]) for match in found if match)
    numbers = header.get("numbers", {})
    routes = SavedRoutes("pace" in numbers and not numbers.get("steps"), gaussian)
    return _as_version(model, header["identity"].get("programs", 1), routes)


def _as_version(model: Spec, programs: int, routes: SavedRoutes) -> Spec:
    if programs == version(model):
        return model
    earlier = model._replace()
    earlier._saved_routes = routes
    earlier.program = _first_version(model.program)
    if _name(model.program) in ("stm", "sage") and model.settings["content_scale"] is None:
        earlier.settings["content_scale"] = 0.4
    if _name(model.program) == "prodlda":
        earlier.adapter = _pure_topics
    return earlier


def _pure_topics(sites: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    topics = sites["topic_word"].astype(float)
    return topics / topics.sum(1, keepdims=True), sites["doc_topic"]


def first_hyperparameters(model: ModelSpec, record: Record) -> tuple[list[str], dict[str, float]]:
    """Of a fit of that version: the params that were priors, and the priors set by a rule."""
    length = 2.0 ** round(math.log2(max(record.lengths.mean(), 1)))
    sizes = len(record.lengths), len(record.vocabulary), length, model.num_topics
    rules = {n: x for n, x in _rules(model.program, *sizes).items() if n in model.settings}
    return [name for name in _PARAMS if record.kinds.get(name) == "param"], rules


def _rules(
    program: Callable[..., Any], num_docs: int, num_words: int, length: float, num_topics: int
) -> dict[str, float]:
    """The priors that were set by a rule, where the settings left them out."""
    name = _name(program)
    usual = 0.6 if name in ("ctm", "stm") else 0.4
    tokens = 2.0 ** round(math.log2(num_docs)) * length
    tokens /= 1 if name in ("hdp", "hlda") else num_topics
    eta = min(usual, min(5000 * usual, max(tokens / 10, 0.02 * num_words)) / num_words)
    return {"eta": eta} | ({"alpha": min(1.0, 20 / num_topics)} if name == "dmr" else {})


def _name(program: Callable[..., Any]) -> str:
    built_in = getattr(program, "__module__", "").startswith("topica.models.")
    return program.__name__ if built_in else ""


def _equal_verbosity(docs: Docs, author: str) -> np.ndarray:
    return np.ones(docs.groups(author).size)


def _unsigned_profiles(topics: Any) -> Any:
    weights = topics.T + 1e-20
    return jnp.sqrt(weights / weights.sum(1, keepdims=True))


# The functions that a program takes as arguments, where they have since changed.
_PIECES: dict[str, dict[str, Any]] = {
    "tbip": {"verbosity": _equal_verbosity},
    "infoctm": {"profiles": _unsigned_profiles},
}


def _first_version(program: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(program, updated=())
    def earlier(docs: Docs, num_topics: int, **settings: Any) -> Any:
        rules = _rules(program, docs.num_docs, docs.num_words, docs.typical_length, num_topics)
        with _WithoutHyperpriors(docs, rules):
            return program(docs, num_topics, **settings, **_PIECES.get(_name(program), {}))

    earlier.topica_version = 1  # type: ignore[attr-defined]
    return earlier


class _WithoutHyperpriors(Messenger):
    def __init__(self, docs: Docs, fixed: dict[str, float]) -> None:
        super().__init__()
        self.docs, self.fixed = docs, fixed

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["infer"].get("hyperparameter"):
            name = msg["name"]
            msg["value"] = self.fixed[name] if name in self.fixed else self._param(name, msg)
            msg["stop"] = True
        elif type(unwrap(msg.get("fn"))).__name__ == "StudentSteps":
            msg["fn"] = dist.Normal(0.0, 1.0).expand(msg["fn"].shape()).to_event()

    def _param(self, name: str, msg: dict[str, Any]) -> Any:
        first, support = msg["infer"].get("init_value"), constraints.positive
        if name == "scale_tril":
            return _scale_tril(len(first))
        if name == "mean":
            support = constraints.real
        elif first is None:  # Dirichlet shares' alpha
            (size,), length = msg["fn"].shape(), self.docs.typical_length
            heavy = length / (8 * size)
            first = min(1.0, 20 / size, heavy)
            if length <= 32:
                first, support = min(first, 0.9 * heavy), constraints.interval(0.0, heavy)
        return numpyro.param(name, jnp.full(msg["fn"].shape(), first), constraint=support)


def _scale_tril(size: int) -> Any:
    constraint = constraints.scaled_unit_lower_cholesky
    scale_tril = numpyro.param("scale_tril", 2 * jnp.eye(size), constraint=constraint)
    imaginary = dist.MultivariateNormal(jnp.zeros(size), scale_tril=scale_tril)
    numpyro.factor("covariance_prior", imaginary.log_prob(jnp.sqrt(size) * jnp.eye(size)).sum())
    return scale_tril

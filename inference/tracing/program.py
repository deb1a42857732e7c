"""Running a NumPyro program with the driver's values in place of its latent sites."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.primitives import Messenger

from topica.corpus.covariates.columns import Covariate
from topica.inference.tracing.docs import Block, CorpusStats, Docs
from topica.likelihoods.dispatch import Counts

Trace = dict[str, dict[str, Any]]
Values = Mapping[str, Any]
NOISE = "{}/noise"  # an AutoGuide's site for one of the program's; see `autoguides`
_WRAPPERS = dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution
_NUMPYRO_LOCK = threading.RLock()


@dataclass(frozen=True)
class Site:
    """What is fixed about one site. Values of a local site are held with documents first."""

    name: str
    kind: str  # "latent", "param", "observed" or "deterministic"
    shape: tuple[int, ...]  # without the documents axis
    axis: int | None  # where the program has the documents axis
    raw_shape: tuple[int, ...] = ()  # like shape, in unconstrained space
    family: type | None = None
    support: Any = None  # its type
    positive: bool = False
    discrete: bool = False  # and observed
    choices: tuple[int, ...] = ()  # the values of a discrete latent site
    auxiliary: bool = False  # a guide's site that the program lacks
    scaled: bool = False
    sparse: bool = False  # it observes docs.counts, or those of docs.item_counts
    factored: bool = False  # the program observes them under NumPyro's own distribution
    moves: bool = False  # it asks for structure moves
    hyperparameter: bool = False  # SVI fits one value for it, and a sampler draws it
    sampled_only: bool = False  # a hyperparameter that SVI leaves at its first value
    has_init: bool = False  # the program gives its first value
    transforms: bool = False  # it is observed for new documents too
    copies: str | None = None  # the site that this param holds for all documents; see `links`
    mutable: bool = False  # a param that the program itself updates, as a batch norm does
    tree: Any = None  # structure and leaf shapes of a param that is a pytree, held flat

    @property
    def local(self) -> bool:
        return self.axis is not None

    @property
    def free(self) -> bool:
        return self.kind in ("latent", "param")

    def held(self, value: Any) -> Array:
        """A value as the program has it, as the driver holds it."""
        if self.tree is not None:
            leaves = [jnp.ravel(leaf) for leaf in jax.tree.leaves(value) if not is_key(leaf)]
            return jnp.concatenate([jnp.zeros(0), *leaves])
        return jnp.moveaxis(value, self.axis, 0) if self.axis else jnp.asarray(value)

    def given(self, value: Array) -> Any:
        """The inverse of `held`. Random keys in a pytree are fresh ones."""
        if self.tree is not None:
            structure, shapes = self.tree
            parts = jax.lax.split(value, [0 if is_key(x) else math.prod(x.shape) for x in shapes])
            return structure.unflatten(list(map(_leaf, parts, shapes)))
        return jnp.moveaxis(value, 0, self.axis) if self.axis else value

    def total(self, terms: Array) -> Array:
        """Sum log-densities: to (n,) for a local site, else to one number."""
        return terms.sum([i for i in range(terms.ndim) if i != self.axis])


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _leaf(flat: Array, like: Any) -> Array:
    if is_key(like):
        return jax.random.split(numpyro.prng_key(), like.shape)
    leaf = flat.reshape(like.shape)
    return leaf if jnp.issubdtype(like.dtype, jnp.floating) else leaf.astype(like.dtype)


@dataclass(frozen=True)
class Program:
    """A function of `docs` alone, with its sites and its frozen covariates."""

    function: Callable[[Docs], Any]
    num_docs: int
    covariates: Mapping[str, Covariate]
    stats: CorpusStats
    sites: Mapping[str, Site] = field(default_factory=dict)
    grouping: str | None = None  # the covariate that it reads through docs.groups

    @property
    def factored(self) -> bool:
        return any(site.factored for site in self.sites.values())

    def docs(self, block: Block) -> Docs:
        return Docs(block, self.num_docs, self.covariates, self.stats)

    def trace(
        self,
        block: Block,
        values: Values,
        raw: Values | None = None,
        *,
        fill: Callable[[dict[str, Any]], Any] | None = None,
        key: Array | None = None,
    ) -> Trace:
        """Run on `values`, and on `raw` ones in unconstrained space.

        Any other latent site takes `fill(message)`, or else is drawn with `key`.
        """
        # NumPyro's module helpers ask for a key even when their params are given.
        seed = handlers.seed(rng_seed=jax.random.key(0) if key is None else key)
        with (
            exclusive(),
            handlers.trace() as trace,
            seed,
            Substitute(self.sites, values, raw, fill),
        ):
            self.function(self.docs(block))
        return trace


class Substitute(Messenger):
    """Put the driver's values into sites, and note each bijection's log-determinant."""

    def __init__(
        self,
        sites: Mapping[str, Site],
        values: Values,
        raw: Values | None = None,
        fill: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        super().__init__()
        self.sites, self.values, self.raw, self.fill = sites, values, raw or {}, fill
        self.after_control_flow = False

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "control_flow":  # NumPyro's scan and cond hide their bodies from handlers
            msg["kwargs"]["substitute_stack"].append(("substitute", self._value))
            self.after_control_flow = True
        if msg["type"] == "mutable" and msg["name"] in (held := {**self.raw, **self.values}):
            msg["value"] = self.sites[msg["name"]].given(held[msg["name"]])
        if msg["type"] not in ("sample", "param"):
            return
        name = msg["name"]
        # A site in such a body comes by afterwards, with the value that it was given there.
        if msg["value"] is None:
            msg["value"] = self._value(msg)
        elif msg["type"] == "param" and self.after_control_flow:
            raise ValueError(f"param {name!r} is inside scan or cond; declare it before them")
        msg["supplied"] = name in self.values or name in self.raw
        if msg["type"] == "sample" and name in self.raw and name not in self.values:
            site, transform = self.sites[name], biject_to(support_of(msg))
            raw = site.given(self.raw[name])
            msg["log_det"] = site.total(transform.log_abs_det_jacobian(raw, msg["value"]))

    def _value(self, msg: dict[str, Any]) -> Any:
        if msg["type"] not in ("sample", "param") or msg["value"] is not None:
            return None
        if (name := msg["name"]) in self.values:
            return self.sites[name].given(self.values[name])
        if name in self.raw:
            site = self.sites[name]
            raw = site.given(self.raw[name])
            return raw if site.tree is not None else biject_to(support_of(msg))(raw)
        return self.fill(msg) if self.fill is not None and msg["type"] == "sample" else None


@contextmanager
def exclusive() -> Iterator[None]:
    """The context in which programs run: one thread at a time, and with no validation.

    NumPyro's stack of handlers and its validation switch belong to the whole process. Validation
    must be off, since exp(E[log x]) lies off the simplex.
    """
    with _NUMPYRO_LOCK:
        before = dist.Distribution._validate_args
        dist.Distribution.set_default_validate_args(False)
        try:
            yield
        finally:
            dist.Distribution.set_default_validate_args(before)


def site_names(trace: Trace) -> set[str]:
    kinds = "sample", "param", "deterministic", "mutable"
    return {name for name, msg in trace.items() if msg["type"] in kinds}


def support_of(msg: dict[str, Any]) -> Any:
    if msg["type"] != "sample":
        return msg["kwargs"].get("constraint", constraints.real)
    return msg["fn"].support


def unwrap(distribution: Any) -> Any:
    """The distribution inside any `expand` and `to_event`."""
    while isinstance(distribution, dist.ExpandedDistribution | dist.Independent):
        distribution = distribution.base_dist
    return distribution


def unmasked(distribution: Any) -> tuple[Any, Any]:
    """The distribution inside any `mask` too; and None, or that mask for its batch shape."""
    mask: Any = None
    while isinstance(distribution, _WRAPPERS):
        if isinstance(distribution, dist.MaskedDistribution):
            mask = distribution._mask if mask is None else mask & distribution._mask
        elif isinstance(distribution, dist.Independent) and mask is not None:
            mask = jnp.reshape(
                mask, jnp.shape(mask) + (1,) * distribution.reinterpreted_batch_ndims
            )
        distribution = distribution.base_dist
    return distribution, mask


def log_prob(site: Site, msg: dict[str, Any]) -> Array:
    """A traced site's log-density: (n,) if it is local, else one number."""
    # NumPyro's wrappers take only arrays. A plate adds one where documents have common shares.
    fn, mask = unmasked(msg["fn"]) if isinstance(msg["value"], Counts) else (msg["fn"], None)
    terms = fn.log_prob(msg["value"])
    if mask is not None:
        terms = jnp.where(mask, terms, 0)
    return site.total(terms if msg["scale"] is None else terms * msg["scale"])


def parameter(site: Site, msg: dict[str, Any], value: Any) -> Array:
    """One of a traced distribution's parameters, in a shape that broadcasts with held values."""
    if not site.axis:
        return jnp.asarray(value, float)
    return site.held(jnp.broadcast_to(jnp.asarray(value, float), jnp.shape(msg["value"])))

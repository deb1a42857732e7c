"""The first run of a program: which sites it has, and what is wrong with it."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.primitives import Messenger

from topica.corpus.covariates.columns import Covariate
from topica.corpus.covariates.registry import freeze
from topica.inference.tracing.docs import Block, CorpusStats, Docs, covariate_key
from topica.inference.tracing.examples import example, example_block
from topica.inference.tracing.links import COPY_OF
from topica.inference.tracing.program import (
    Site,
    Substitute,
    exclusive,
    is_key,
    support_of,
    unmasked,
    unwrap,
)
from topica.likelihoods.base import Likelihood
from topica.likelihoods.layout import DENSE_HINT, SparseCounts

_POSITIVE_SUPPORTS = (constraints.positive, constraints.nonnegative, constraints.simplex)
_BY_TOKEN = (
    "A program sees each document's counts, and no tokens. Drawing z ~ Categorical(shares) and "
    "then a word ~ Categorical(topics[z]) for every token is the same model as this line, under "
    '`with docs.plate():`\n    numpyro.sample("words", topica.Admixture(shares, topics), '
    "obs=docs.counts)"
)


class _Refused(ValueError):
    """Its advice needs no more."""


def discover(
    function: Callable[[Docs], Any],
    markers: tuple[int, int],
    num_docs: int,
    num_words: int,
    covariates: dict[str, Covariate],
    stats: CorpusStats,
    metadata: pd.DataFrame | None,
) -> tuple[dict[str, Site], bool, str | None]:
    """The sites; whether it reads dense counts; and its groups. It adds to `covariates`."""
    sites: dict[str, Site] = {}
    size, dense, grouping = markers[0], False, None

    def covariate(kind: str, key: str) -> Any:
        name = covariate_key(kind, key)
        if name not in covariates:
            if metadata is None:
                raise ValueError(f"the program reads {key!r}, which the fitted one did not")
            covariates[name] = freeze(kind, key, metadata)
        return jax.tree.map(jnp.asarray, example(covariates[name], size))

    def zeros(msg: dict[str, Any]) -> Array:
        shape = msg["fn"].shape(msg["kwargs"]["sample_shape"])
        choices = _choices(msg, shape, size)
        return jnp.full(shape, choices[0], jnp.int32) if choices else jnp.zeros(shape)

    watch = _Watch(size, num_docs, num_words)

    def run(block: Block) -> None:
        nonlocal dense, grouping
        docs = Docs(block, num_docs, covariates, stats, discover=covariate)
        seed = handlers.seed(rng_seed=0)
        with exclusive(), handlers.trace() as trace, seed, Substitute({}, {}, fill=zeros), watch:
            function(docs)
        dense, grouping = docs._read_dense, docs._grouping
        for name, msg in trace.items():
            if msg["type"] in ("sample", "param", "deterministic", "mutable"):
                sites[name] = _describe(msg, size, num_docs)
            if COPY_OF in msg.get("kwargs", ()):
                sites[name] = dataclasses.replace(sites[name], copies=_copied(trace, msg, sites))

    try:
        jax.eval_shape(run, example_block(markers, num_words, {}))
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise TypeError(
            "the program is traced, so it cannot hand a site's value or the data to NumPy or to "
            "Python's `if`; compute with jax.numpy, and choose with jnp.where"
        ) from error
    except _Refused as error:
        raise ValueError(str(error)) from None
    except (TypeError, ValueError, AttributeError) as error:
        text = str(error)
        asked = getattr(error, "name", "") if isinstance(getattr(error, "obj", 0), Docs) else ""
        if asked in ("tokens", "words"):
            raise ValueError(_BY_TOKEN) from error
        if watch.own_plate and (str(size) in text or "docs.plate()" in text):
            raise ValueError(
                f"write `with docs.plate():` in place of numpyro.plate({watch.own_plate!r}, "
                f"{num_docs}). The program sees one block of the documents at a time, and that "
                "plate has the block's size"
            ) from error
        if "SparseCounts" in text:
            raise TypeError(DENSE_HINT) from error
        if str(size) in text:
            raise ValueError(
                f"shapes in the program do not fit: {text.replace(str(size), 'n')}\n"
                "Here n is the number of documents in a block. Let docs.plate() add that axis: "
                "docs.num_docs is the size of the whole corpus. Mark the axes of one document's "
                "value with .to_event()."
            ) from error
        raise
    return sites, dense, grouping


class _Watch(Messenger):
    """It sees each site as the program leaves it."""

    def __init__(self, size: int, num_docs: int, num_words: int) -> None:
        super().__init__()
        self.size, self.num_docs, self.num_words = size, num_docs, num_words
        self.own_plate: str | None = None  # one of the corpus's size

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "plate" and msg["args"][0] == self.num_docs:
            self.own_plate = msg["name"]
        if msg["type"] != "sample":
            return
        name, fn, value = msg["name"], unwrap(msg["fn"]), msg["value"]
        if msg.get("_control_flow_done"):
            if msg["scale"] is not None and "plate_to_scale" not in msg:
                raise _Refused(
                    f"site {name!r} is in a plate with a subsample_size inside scan or cond; leave "
                    "that argument out"
                )
        elif value is not None and not msg["is_observed"]:
            raise _Refused(
                f"a handler sets the latent site {name!r}, which could then never be fitted; to "
                "fix its value use handlers.condition, and to start it use infer={'init_value': x}"
            )
        by_word = isinstance(fn, dist.CategoricalProbs | dist.CategoricalLogits)
        by_word = by_word and fn.support.upper_bound == self.num_words - 1
        if by_word and msg["is_observed"] and jnp.ndim(value) and self.size not in jnp.shape(value):
            raise _Refused(f"site {name!r} observes tokens. {_BY_TOKEN}")


def _choices(msg: dict[str, Any], shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The values of a latent site, if it is discrete."""
    if not (support := msg["fn"].support).is_discrete:
        return ()
    ends = (0, 1) if support is constraints.boolean else vars(support).values()
    if math.prod(shape) == size and len(ends) == 2 and all(isinstance(x, Integral) for x in ends):
        return tuple(range(min(ends), max(ends) + 1))
    raise _Refused(
        f"site {msg['name']!r} is discrete and not observed. The driver can sum it out only if "
        f"each document has one value of it, from a fixed range. {_BY_TOKEN}"
    )


def _copied(trace: Any, msg: dict[str, Any], sites: Mapping[str, Site]) -> str:
    """The site that `Links.observe` was given."""
    for name, site in sites.items():
        if trace[name]["value"] is msg["kwargs"][COPY_OF] and site.axis == 0:
            return name
    raise ValueError(
        "links.observe takes the value of a site in docs.plate(), with the documents first; name "
        "another value with numpyro.deterministic, or compute it inside the pair's function"
    )


def _describe(msg: dict[str, Any], size: int, num_docs: int) -> Site:
    name, value = msg["name"], msg["value"]
    mutable = msg["type"] == "mutable"
    if mutable or (msg["type"] == "param" and not jax.tree_util.all_leaves([value])):
        leaves, structure = jax.tree.flatten(value)
        shapes = tuple(jax.ShapeDtypeStruct(jnp.shape(x), jax.typeof(x).dtype) for x in leaves)
        flat = (sum(math.prod(x.shape) for x in shapes if not is_key(x)),)
        return Site(name, "param", flat, None, flat, mutable=mutable, tree=(structure, shapes))
    shape = tuple(value.shape) if isinstance(value, SparseCounts) else jnp.shape(value)
    if msg["type"] == "sample":
        _check_sample(msg, shape, size, num_docs)
        shape = jnp.broadcast_shapes(shape, msg["fn"].shape())
    axis = shape.index(size) if size in shape else None

    def without_documents(shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(n for i, n in enumerate(shape) if i != axis)

    if msg["type"] == "deterministic":
        return Site(name, "deterministic", without_documents(shape), axis)
    kind = "param" if msg["type"] == "param" else "observed" if msg["is_observed"] else "latent"
    support = base = support_of(msg)
    while type(base) is type(constraints.independent(constraints.real, 1)):
        base = base.base_constraint
    choices = _choices(msg, shape, size) if kind == "latent" else ()
    continuous = kind != "observed" and not choices
    return Site(
        name,
        kind,
        without_documents(shape),
        axis,
        without_documents(biject_to(support).inverse_shape(shape)) if continuous else (),
        family=None if kind == "param" else type(unwrap(msg["fn"])),
        support=type(base),
        positive=any(base is known for known in _POSITIVE_SUPPORTS),
        discrete=kind == "observed" and bool(support.is_discrete),
        choices=choices,
        auxiliary=kind == "latent" and bool(msg["infer"].get("is_auxiliary")),
        scaled=msg["scale"] is not None,
        sparse=isinstance(value, SparseCounts),
        factored=bool(msg.get("factored")),
        moves=bool(msg.get("infer", {}).get("moves")),
        transforms=bool(msg.get("infer", {}).get("transform")),
        hyperparameter=kind == "latent" and bool(msg["infer"].get("hyperparameter")),
        sampled_only=kind == "latent" and msg["infer"].get("hyperparameter") == "sampled",
        has_init=kind == "latent" and msg["infer"].get("init_value") is not None,
    )


def _check_sample(msg: dict[str, Any], shape: tuple[int, ...], size: int, num_docs: int) -> None:
    name, fn = msg["name"], msg["fn"]
    plate = next((frame for frame in msg["cond_indep_stack"] if frame.size == size), None)
    if isinstance(msg["value"], SparseCounts):
        if not isinstance(unmasked(fn)[0], Likelihood):
            raise TypeError(f"site {name!r}: {DENSE_HINT}")
        if fn.event_shape != shape[1:]:
            raise ValueError(
                f"site {name!r} has topics over {fn.event_shape[-1]} words, but the corpus has "
                f"{shape[1]}; size them with docs.num_words, or with the .size of item_counts"
            )
    full = jnp.broadcast_shapes(shape, fn.shape())
    if plate is None:
        if size in full or (msg["is_observed"] and num_docs in full[:1] and num_docs > 1):
            raise ValueError(
                f"site {name!r} has a value for each document but is outside the documents "
                "plate; put it under `with docs.plate():`, and read data through docs"
            )
    elif full.count(size) != 1 or full[plate.dim - fn.event_dim] != size:
        raise ValueError(
            f"site {name!r} has shape {str(full).replace(str(size), 'documents')} inside "
            "docs.plate(); mark the axes of one document's value with .to_event()"
        )

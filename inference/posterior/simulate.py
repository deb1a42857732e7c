"""Running a program forwards, with its observations cleared."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger
from scipy import sparse

from topica.inference.data import blocks
from topica.inference.posterior.draws import Draw, wordless
from topica.inference.runtime import memory
from topica.inference.tracing.dependence import COUNTS
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.program import unwrap


def simulate(
    plan: Plan, data: blocks.Data, lengths: np.ndarray, given: Draw, seed: int
) -> tuple[sparse.csr_array, Draw]:
    """New counts, and every other site's value. Latent sites not `given` come from the prior."""
    _check(plan, data)
    drawn_afresh = {n for n, site in plan.sites.items() if site.kind == "latent"} - set(given)
    for name, site in plan.sites.items():
        if site.family is dist.Unit and plan.structure.inputs(name) & drawn_afresh:
            warnings.warn(
                f"Running the program forwards ignores the factor {name!r}, so this draw is from "
                "the prior without it.",
                stacklevel=4,
            )
    words = plan.words[0]
    rng = np.random.default_rng([seed, 2])
    sparse_sampler = plan.traits.samples_sparsely
    cleared = _Unobserved(plan.structure.program.function, keep=words if sparse_sampler else None)
    program = dataclasses.replace(plan.structure.program, function=cleared)
    at_once = sparse_sampler or plan.coupled
    batches = wordless(
        data, lengths, data.num_docs if at_once else blocks.dense_limit(data.counts.shape[1])
    )
    shared = {n: x for n, x in given.items() if n in plan.sites and not plan.sites[n].local}
    local = {n: x for n, x in given.items() if n in plan.sites and plan.sites[n].local}
    parts, drawn = [], []
    for i, (block, rows) in enumerate(batches):
        key = jax.random.key(rng.integers(2**31))
        values = jax.tree.map(jax.numpy.asarray, {**shared, **batches.take(local, i)})
        trace = program.trace(block, values, key=key)
        if sparse_sampler:
            counts = unwrap(trace[words]["fn"]).sample_sparse(lengths[np.asarray(block.index)], rng)
            parts.append(sparse.csr_array(counts)[: len(rows)])
        else:
            parts.append(sparse.csr_array(np.asarray(trace[words]["value"])[: len(rows)]))
        sites = {
            name: np.asarray(site.held(trace[name]["value"]))
            for name, site in plan.sites.items()
            if name != words and site.family is not dist.Unit
        }
        shared = {name: x for name, x in sites.items() if not plan.sites[name].local}
        drawn.append({name: x for name, x in sites.items() if name not in shared})
    counts = sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(batches.rows))]
    return counts, {**shared, **batches.gather(drawn)}


def _check(plan: Plan, data: blocks.Data) -> None:
    site = plan.sites[plan.words[0]]
    if len(plan.words) > 1 or site.family is dist.Unit or site.shape != data.counts.shape[1:]:
        raise ValueError("simulation needs one site that draws a document's counts")
    if COUNTS in plan.structure.flows[site.name]["distribution"].inputs:
        raise ValueError(
            f"site {site.name!r} reads the counts that it would draw; for a document's total, "
            "use docs.lengths"
        )
    if not site.discrete:
        size = 24 * data.num_docs * data.counts.shape[1]
        memory.require(size, "a dense draw of real weights", "simulate fewer documents")


class _Unobserved(Messenger):
    def __init__(self, function: Any, keep: str | None) -> None:
        super().__init__(function)
        self.keep = keep

    def process_message(self, msg: dict[str, Any]) -> None:
        observed = msg["type"] == "sample" and msg["is_observed"]
        if observed and msg["name"] != self.keep and not isinstance(unwrap(msg["fn"]), dist.Unit):
            msg["value"], msg["is_observed"] = None, False

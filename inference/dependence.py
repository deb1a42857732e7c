"""What each output of a traced program depends on, and how, read off its jaxpr.

The analysis is conservative: whatever it cannot prove linear counts as non-linear.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

OTHER_DOCUMENTS = "<other documents>"

_SAME = {"convert_element_type", "copy", "copy_p"}
_SUMS = {
    *_SAME,
    *("add", "add_any", "broadcast_in_dim", "concatenate", "cumsum", "pad", "reduce_sum"),
    *("reshape", "rev", "slice", "split", "squeeze", "stack", "tile", "transpose"),
}
_PRODUCTS = {"mul", "dot_general"}
_INDEXED = {"gather": 1, "dynamic_slice": 1}  # how many leading operands are data, not indices
_POSITIVE = {"abs", "exp", "exp2", "logistic", "sqrt", "square", "iota"}
_KEEPS_SIGN = {"div", "integer_pow", "log1p", "max", "min", "pow", "stop_gradient"}
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "checkpoint", "remat2"}
_ALONG = {"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", "sort", "rev"}


class Flow(NamedTuple):
    """What is known of one array.

    `linear` holds the inputs in which it is affine with non-negative coefficients: exactly the
    case in which `x * grad` of a log-likelihood is an expected count.
    """

    inputs: frozenset[str] = frozenset()
    linear: frozenset[str] = frozenset()
    positive: bool = False  # never negative
    same: str | None = None  # the input that it is

    @staticmethod
    def source(name: str, positive: bool) -> "Flow":
        names = frozenset([name])
        return Flow(names, names if positive else frozenset(), positive, name)


def analyse(closed: Any, inputs: Sequence[Flow], block_size: int) -> tuple[list[Flow], str]:
    """The flow of each output, and a digest that changes whenever the computation does.

    `block_size` must divide no other size in the program: it marks the documents axis.
    """
    digest = hashlib.sha256(str(closed).encode())
    return _walk(closed, inputs, block_size, digest), digest.hexdigest()


def _walk(closed: Any, inputs: Sequence[Flow], block_size: int, digest: Any) -> list[Flow]:
    jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())

    def constant(value: Any) -> Flow:
        try:
            array = np.asarray(value)
        except TypeError:  # a random key
            return Flow()
        digest.update(array.tobytes())
        return Flow(positive=array.dtype.kind in "biuf" and bool((array >= 0).all()))

    def read(var: Any) -> Flow:
        return constant(var.val) if isinstance(var, core.Literal) else known.get(var, Flow())

    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known.update(zip(jaxpr.constvars, map(constant, consts), strict=False))
    for eqn in jaxpr.eqns:
        flows = [read(var) for var in eqn.invars]
        inner = [p for p in eqn.params.values() if isinstance(p, core.Jaxpr | core.ClosedJaxpr)]
        if eqn.primitive.name in _CALLS and len(inner) == 1:
            known.update(zip(eqn.outvars, _walk(inner[0], flows, block_size, digest), strict=True))
            continue
        flow = _rule(eqn, flows)
        if _mixes_documents(eqn, flows, block_size):
            flow = flow._replace(inputs=flow.inputs | {OTHER_DOCUMENTS})
        known.update(dict.fromkeys(eqn.outvars, flow))
    return [read(var) for var in jaxpr.outvars]


def _rule(eqn: Any, flows: list[Flow]) -> Flow:
    name = eqn.primitive.name
    inputs = frozenset[str]().union(*(flow.inputs for flow in flows))
    dtype = eqn.outvars[0].aval.dtype if eqn.outvars else None
    if name in _SAME and np.dtype(dtype).kind == "f":
        return flows[0]
    if name in _INDEXED:
        data, others = flows[:1], flows[1:]
    elif name == "select_n":
        data, others = flows[1:], flows[:1]
    elif name == "scatter-add":
        data, others = flows[::2], flows[1:2]
    else:
        data, others = flows, []
    positive = all(flow.positive for flow in data)
    if name == "div":
        data, others = flows[:1], flows[1:]
    elif name not in {*_SUMS, *_PRODUCTS, *_INDEXED, "select_n", "scatter-add"}:
        positive = name in _POSITIVE or dtype == np.bool_ or (positive and name in _KEEPS_SIGN)
        return Flow(inputs, positive=positive)
    if not positive or name in _SAME:
        return Flow(inputs, positive=positive)
    lost = frozenset[str]().union(
        *(flow.inputs - flow.linear for flow in data), *(flow.inputs for flow in others)
    )
    if name in _PRODUCTS:
        lost |= data[0].inputs & data[1].inputs
    return Flow(inputs, inputs - lost, True)


def _mixes_documents(eqn: Any, flows: list[Flow], block_size: int) -> bool:
    """Whether a row of the result may depend on the block's other rows."""

    def axes(var: Any) -> list[int]:
        shape = getattr(var.aval, "shape", ())
        return [i for i, size in enumerate(shape) if size and size % block_size == 0]

    rows = [axes(var) for var, flow in zip(eqn.invars, flows, strict=True) if flow.inputs]
    if not any(rows):
        return False
    name, first = eqn.primitive.name, axes(eqn.invars[0]) if flows[0].inputs else []
    if name in _ALONG:
        along = eqn.params.get("dimensions") or [
            eqn.params.get("axis", eqn.params.get("dimension"))
        ]
        return bool(set(along) & set(first))
    if name == "gather":
        numbers = eqn.params["dimension_numbers"]
        return bool(set(numbers.start_index_map) & set(first))
    counts = [len(axes(var)) for var in eqn.outvars]
    return not any(counts) or max(counts) > 1

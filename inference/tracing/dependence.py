"""What each output of a traced program depends on, and how, read off its jaxpr.

The analysis is conservative: whatever it cannot prove linear counts as non-linear.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

COUNTS, OTHER_DOCUMENTS = "<counts>", "<other documents>"

_SAME = {"convert_element_type", "copy", "copy_p"}
_SUMS = {
    *_SAME,
    *("add", "add_any", "broadcast_in_dim", "concatenate", "cumsum", "pad", "reduce_sum"),
    *("reshape", "rev", "slice", "split", "squeeze", "stack", "tile", "transpose"),
}
_ADDS = {"add", "add_any", "cumsum", "reduce_sum", "scatter-add"}
_PRODUCTS = {"mul", "dot_general"}
_INDEXED = {"gather": 1, "dynamic_slice": 1}  # how many leading operands are data, not indices
_POSITIVE = {"abs", "exp", "exp2", "logistic", "sqrt", "square", "iota"}
_KEEPS_SIGN = {"div", "integer_pow", "log1p", "max", "min", "pow", "stop_gradient"}
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "checkpoint", "remat2"}
_ALONG = {"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", "sort", "rev", "concatenate"}


class Flow(NamedTuple):
    """What is known of one array.

    `linear` holds the inputs in which it is affine with non-negative coefficients: exactly the
    case in which `x * grad` of a log-likelihood is an expected count.
    """

    inputs: frozenset[str] = frozenset()
    linear: frozenset[str] = frozenset()
    positive: bool = False  # never negative
    same: str | None = None  # the input that it is
    summed: frozenset[str] = frozenset()  # linear inputs whose entries it may add to something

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
        inner = [
            p
            for param in eqn.params.values()
            for p in (param if isinstance(param, tuple) else [param])
            if isinstance(p, core.Jaxpr | core.ClosedJaxpr)
        ]
        if eqn.primitive.name in _CALLS and len(inner) == 1:
            known.update(zip(eqn.outvars, _walk(inner[0], flows, block_size, digest), strict=True))
            continue
        flow = _rule(eqn, flows)
        # A loop or a branch is never linear, but its body may tie documents together.
        tied = any(
            OTHER_DOCUMENTS in result.inputs
            for body in inner
            for result in _walk(body, [Flow(flow.inputs)] * _arity(body), block_size, digest)
        )
        # Only topica's kernel reads the sparse layout, and it keeps documents apart.
        kernel = any(operand.same == COUNTS for operand in flows)
        if not kernel and (tied or _mixes_documents(eqn, flows, block_size)):
            flow = flow._replace(inputs=flow.inputs | {OTHER_DOCUMENTS})
        known.update(dict.fromkeys(eqn.outvars, flow))
    return [read(var) for var in jaxpr.outvars]


def _arity(closed: Any) -> int:
    return len(getattr(closed, "jaxpr", closed).invars)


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
    contracts = name == "dot_general" and any(eqn.params["dimension_numbers"][0])
    summed = frozenset[str]().union(*(flow.summed for flow in data))
    return Flow(inputs, inputs - lost, True, None, inputs if contracts or name in _ADDS else summed)


def _mixes_documents(eqn: Any, flows: list[Flow], block_size: int) -> bool:
    """Whether a row of the result may depend on the block's other rows."""

    def axes(var: Any) -> set[int]:
        shape = getattr(var.aval, "shape", ())
        return {i for i, size in enumerate(shape) if size and size % block_size == 0}

    rows = [axes(var) for var in eqn.invars]
    if not any(doc_axes and flow.inputs for doc_axes, flow in zip(rows, flows, strict=True)):
        return False
    counts = [len(axes(var)) for var in eqn.outvars]
    if not any(counts) or max(*counts, *map(len, rows)) > 1:
        return True
    return any(doc_axes & set(across) for doc_axes, across in zip(rows, _across(eqn), strict=False))


def _across(eqn: Any) -> list[Sequence[int]]:
    """For the leading operands, the axes along which an operation moves or combines values."""
    name, params = eqn.primitive.name, eqn.params
    numbers = params.get("dimension_numbers")
    if name in _ALONG:
        along = params.get("dimensions", [params.get("axis", params.get("dimension"))])
        return [along] * len(eqn.invars)
    if name == "gather":
        return [numbers.start_index_map]
    if name.startswith("scatter"):
        return [numbers.scatter_dims_to_operand_dims]
    if name == "dot_general":
        return list(numbers[0])
    if name == "conv_general_dilated":
        return [numbers.lhs_spec[1:]]
    if name.startswith("reduce_window"):
        return [[i for i, size in enumerate(params["window_dimensions"]) if size > 1]]
    if name == "pad":
        return [[i for i, widths in enumerate(params["padding_config"]) if any(widths)]]
    if name == "fft":
        return [range(eqn.invars[0].aval.ndim)[-len(params["fft_lengths"]) :]]
    if name == "scan":
        # What the body sees with one axis fewer is scanned over.
        body = getattr(params["jaxpr"], "jaxpr", params["jaxpr"])
        pairs = zip(eqn.invars, body.invars, strict=True)
        return [[0] if outer.aval.ndim > inner.aval.ndim else [] for outer, inner in pairs]
    return []

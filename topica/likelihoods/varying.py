"""Inside `shard_map`, JAX tracks the mesh axes over which each array varies; a kernel must too."""

from typing import Any

import jax


def alike(tree: Any, others: Any = ()) -> Any:
    """`tree`, with each array varying over every axis that one of its own or of `others` does."""
    if not (axes := frozenset[str]().union(*map(_axes, jax.tree.leaves((tree, others))))):
        return tree
    return jax.tree.map(
        lambda x: jax.lax.pcast(x, tuple(sorted(axes - _axes(x))), to="varying"), tree
    )


def _axes(array: Any) -> frozenset[str]:
    return jax.typeof(array).manual_axis_type.varying

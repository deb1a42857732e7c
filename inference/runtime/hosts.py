"""Several processes as one machine: joining them, and choosing a fit's devices."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from topica.inference.options import check_integer
from topica.inference.runtime import sharding
from topica.inference.tracing.dependence import OTHER_DOCUMENTS
from topica.inference.tracing.plan import Plan

HEARTBEAT_SECONDS = 30
# A variable that each launcher sets, and JAX's name for reading the others. Left to itself, JAX
# would also ask cloud metadata servers.
LAUNCHERS = {
    "OMPI_MCA_orte_hnp_uri": "ompi",
    "SLURM_STEP_NODELIST": "slurm",
    "OMPI_COMM_WORLD_RANK": "mpi4py",  # Open MPI 5
    "PMI_RANK": "mpi4py",
}


def join_cluster(
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    *,
    timeout: int = 300,
) -> None:
    """Join this process to others, so that each later fit uses the devices of them all.

    Call it first, in every process, and then run the same fits in each.

    Parameters
    ----------
    coordinator : str, optional
        The ``host:port`` on which process 0 listens. Under SLURM or MPI, leave out all three.
    num_processes, process_id : int, optional
        With `coordinator`: how many there are, and this one's number, from 0.
    timeout : int
        Seconds to wait for the others.
    """
    given: dict[str, Any] = {"initialization_timeout": check_integer("timeout", timeout)}
    if (coordinator, num_processes, process_id) == (None, None, None):
        method = next((name for variable, name in LAUNCHERS.items() if variable in os.environ), "")
        if not method:
            raise ValueError(
                "this process was not started by SLURM's srun or by MPI, so it cannot find the "
                "others; give coordinator=, num_processes= and process_id="
            )
    else:
        host, _, port = str(coordinator).rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise ValueError(f"coordinator= takes process 0's 'host:port', not {coordinator!r}")
        size, number = (
            check_integer("num_processes", num_processes),
            check_integer("process_id", process_id, 0),
        )
        if number >= size:
            raise ValueError(f"process_id counts from 0, so it must be below {size}, not {number}")
        method = "deactivate"
        given |= {"coordinator_address": coordinator, "coordinator_bind_address": coordinator}
        given |= {"num_processes": size, "process_id": number}
    if jax.distributed.is_initialized():
        raise ValueError("this process has already joined a cluster")
    jax.distributed.initialize(
        cluster_detection_method=method, heartbeat_timeout_seconds=HEARTBEAT_SECONDS, **given
    )


def leads() -> bool:
    """Whether this is the process that reports and writes."""
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def devices_for(plan: Plan, asked: Sequence[Any] | None) -> Sequence[Any]:
    """By default all the devices, unless the program needs its documents in one place."""
    tied = [name for name in plan.sites if OTHER_DOCUMENTS in plan.structure.inputs(name)]
    if not (tied or plan.coupled):
        return asked or jax.devices()
    if asked and len(asked) > 1:
        raise ValueError("this program ties documents together, so it can use only one device")
    return asked or jax.local_devices()[:1]


def require_same(plan: Plan, asked: Sequence[Any] | None, identity: Mapping[str, Any]) -> None:
    """Refuse processes that were given different corpora or settings, whose sums mean nothing."""
    digests = [
        zlib.crc32(json.dumps(value, sort_keys=True).encode()) for value in identity.values()
    ]
    mesh = sharding.DeviceMesh(tuple(devices_for(plan, asked)))
    differs = np.ptp(mesh.gathered(np.resize(digests, 256)), axis=0)
    if differs.any():
        raise ValueError(
            f"the processes differ in {list(identity)[differs.argmax() % len(identity)]}; give "
            "each the same model and the whole corpus, from which it takes its own part"
        )


@contextmanager
def watching() -> Iterator[None]:
    """Say what a failed exchange between processes means."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        exchange = any(word in str(error).lower() for word in ("gloo", "nccl", "unavailable"))
        if not (exchange and sharding.current().several_hosts):
            raise
        raise ConnectionAbortedError(
            "another process of this fit has ended or cannot be reached; run the same command "
            "again on all of them, and it resumes from its checkpoint if it has one"
        ) from error

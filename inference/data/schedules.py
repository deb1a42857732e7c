"""The fast engine for documents that are read a block at a time, and then forgotten.

Each visit infers a block's documents afresh (Hoffman, Blei and Bach 2010), so memory does not grow
with the corpus, and a fit can go on with new documents.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from topica.inference.checkpoint import Snapshot
from topica.inference.init.sites import initializer, thawed
from topica.inference.loop import State, checked
from topica.inference.posterior.factors import Factors
from topica.inference.svi.coordinate import Coordinate, fold_in
from topica.inference.tracing.docs import Block

VISIT_STEPS, FINAL_STEPS = 10, 20  # on a block's documents: in a pass, and for the result


class Streaming(Coordinate):
    minibatch = True
    earlier: tuple[Factors, int] | None = None  # a fit to go on from, and its number of documents

    def prepare(self) -> None:
        super().prepare()
        # A pass of many steps is smooth enough to be judged alone.
        self.window = 1 if len(self.batches.blocks) >= 10 else self.window

    def initial(self, blocks: int | None = 1) -> State:
        return super().initial(blocks)

    def begin(self, start: np.ndarray) -> None:
        super().begin(start)
        if self.earlier is not None:
            factors, seen = self.earlier
            shared = thawed(self.plan, self.batches.blocks[0], factors, self.state.shared)
            self.state, self.visits = self.state._replace(shared=shared), seen // self.batches.size

    def _minibatch_pass(self) -> float:
        state, reports = self.state, []
        for block in self.batches.visit(self.rng.permutation(len(self.batches.blocks))):
            state = state._replace(local=(self._inferred(block, state.shared, VISIT_STEPS),))
            state, _, report = self._step(state, self._next_visit(), block=block)
            reports.append(report)
        objective = checked(self.plan, reports)
        self.state = state
        return objective

    def finish(self) -> None:
        """`documents` infers them as they are read."""

    def documents(self) -> Iterator[tuple[Block, Factors]]:
        for block in self.batches.visit(range(len(self.batches.blocks))):
            yield block, self._inferred(block, self.state.shared, FINAL_STEPS)

    def snapshot(self) -> Any:
        return super().snapshot()._replace(local=[])

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot._replace(local=super().snapshot().local))

    def _inferred(self, block: Block, shared: Factors, steps: int) -> Factors:
        # Its faults are left for the summary to raise: reading them would stall the device.
        first = initializer(self.plan, block, shared)(block, shared, np.int32(0))[0]
        return fold_in(self.plan, block, shared, first, self.noise, steps)

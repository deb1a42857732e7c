"""What the benchmarks share: corpora, fits in fresh processes, scores and tables."""

from harness.corpora import NUM_HELD_OUT, add_data, design_matrix, load, split
from harness.processes import (
    INTERPRETERS,
    add_interpreter,
    interpreter,
    run,
    run_untimed,
    write_task,
)
from harness.reporting import (
    Column,
    describe_machine,
    describe_versions,
    megabytes,
    merge_results,
    read_results,
    save_json,
    table_head,
    table_row,
)
from harness.scores import aligned_cosine, cosines, score

__all__ = [
    "INTERPRETERS",
    "NUM_HELD_OUT",
    "Column",
    "add_data",
    "add_interpreter",
    "aligned_cosine",
    "cosines",
    "describe_machine",
    "describe_versions",
    "design_matrix",
    "interpreter",
    "load",
    "megabytes",
    "merge_results",
    "read_results",
    "run",
    "run_untimed",
    "save_json",
    "score",
    "split",
    "table_head",
    "table_row",
    "write_task",
]

"""One timed fit in a fresh process: ``python benchmarks/worker.py FOLDER``, or several untimed.

Reads the task that `harness.run` left in the folder, and writes ``result.json`` and ``arrays.npz``
there. This file also runs in the peers' environments, so it may rely only on NumPy and SciPy.
Each implementation is a function ``(task, record) -> arrays`` that times its own import and fit. A
benchmark may bring its own, from a module of this folder with the same limits on imports.
"""

import gc
import json
import os
import pkgutil
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

Arrays = dict[str, np.ndarray]
Record = dict[str, Any]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


@dataclass
class Task:
    folder: Path
    counts: sparse.csr_matrix
    implementation: str
    vocabulary: list[str]
    model: str
    num_topics: int | None
    seed: int
    settings: dict[str, Any]
    iterations: int | None  # sweeps, passes or steps; None is the library's default
    repeats: int
    function: str | None  # module:name
    fit_options: dict[str, Any]  # for our own `fit`

    def limit(self, keyword: str) -> dict[str, int]:
        """The iteration limit under a library's own name for it, if there is one."""
        return {} if self.iterations is None else {keyword: self.iterations}

    def metadata(self) -> Any:
        import pandas as pd

        path = self.folder / "meta.csv"
        return pd.read_csv(path) if path.exists() else None

    def arrays(self) -> Arrays:
        return dict(np.load(self.folder / "given.npz"))

    def tokens(self) -> Iterator[list[str]]:
        words = np.array(self.vocabulary, dtype=object)
        return (np.repeat(words[row.indices], row.data).tolist() for row in self.counts)

    def reorder(self, topic_word: Any, words: Any) -> np.ndarray:
        """Put columns named by `words` in the vocabulary's order; a word left out gets zero."""
        column = {word: j for j, word in enumerate(self.vocabulary)}
        ordered = np.zeros((*np.shape(topic_word)[:-1], len(column)))
        ordered[..., [column[word] for word in words]] = topic_word
        return ordered


@contextmanager
def timed(record: Record, key: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    record[key] = time.perf_counter() - start


def peak_bytes() -> int:
    """This process's highest resident memory."""
    if sys.platform == "linux":
        # Linux carries the parent's peak into a child's ru_maxrss; VmHWM starts afresh.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def fit_topica(task: Task, record: Record) -> Arrays:
    with timed(record, "import_seconds"):
        import topica

        model, corpus_type = getattr(topica, task.model), topica.Corpus
    metadata = task.metadata()
    with timed(record, "seconds"):
        corpus = corpus_type.from_matrix(task.counts, task.vocabulary, metadata=metadata)
        fit = model(num_topics=task.num_topics, seed=task.seed, **task.settings).fit(
            corpus, progress=False, **task.limit("max_passes"), **task.fit_options
        )
        arrays = {"topic_word": np.asarray(fit.topic_word)}

    import jax

    device = jax.devices()[0]
    record.update(
        passes=len(fit.history),
        stop_reason=str(fit.stop_reason),
        device=device.device_kind,
        peak_device_bytes=(device.memory_stats() or {}).get("peak_bytes_in_use"),
    )
    if task.model == "NMF":
        arrays.update(left=fit.estimates["doc_topic"], right=fit.estimates["topic_word"])
    return arrays


def refit_topica(task: Task, record: Record) -> Arrays:
    """Fit once per seed in this one process, noting memory and compilations after each fit."""
    import jax.monitoring
    import psutil

    compilations = 0

    def count(event: str, duration: float, **_: Any) -> None:
        nonlocal compilations
        compilations += event == "/jax/core/compile/backend_compile_duration"

    jax.monitoring.register_event_duration_secs_listener(count)
    record["fits"] = []
    for _ in range(task.repeats):
        compilations, one = 0, {"seed": task.seed}
        arrays = fit_topica(task, one)
        gc.collect()
        one.update(resident_bytes=psutil.Process().memory_info().rss, compilations=compilations)
        record["fits"].append(one)
        task.seed += 1
    return arrays


def fit_tomotopy(task: Task, record: Record) -> Arrays:
    with timed(record, "import_seconds"):
        import tomotopy
    model = getattr(tomotopy, f"{task.model}Model")(k=task.num_topics, seed=task.seed)
    if "metadata" in task.settings:
        labels = task.metadata()[task.settings["metadata"]]
        for words, label in zip(task.tokens(), labels, strict=True):
            model.add_doc(words, metadata=str(label))
    else:
        for words in task.tokens():
            model.add_doc(words)
    with timed(record, "seconds"):
        model.train(workers=CORES, **task.limit("iterations"))
        topic_word = np.array([model.get_topic_word_dist(k) for k in range(task.num_topics)])
    shares = np.array([document.get_topic_dist() for document in model.docs])
    return {"topic_word": task.reorder(topic_word, model.used_vocabs), "doc_topic": shares}


def fit_gensim(task: Task, record: Record, name: str = "LdaModel") -> Arrays:
    with timed(record, "import_seconds"):
        from gensim import models
    bags = [list(zip(r.indices.tolist(), r.data.tolist(), strict=True)) for r in task.counts]
    words = dict(enumerate(task.vocabulary))
    with timed(record, "seconds"):
        model = getattr(models, name)(
            bags, task.num_topics, words, random_state=task.seed, **task.limit("passes")
        )
        return {"topic_word": model.get_topics()}


def fit_multicore(task: Task, record: Record) -> Arrays:
    return fit_gensim(task, record, "LdaMulticore")


def fit_sklearn(task: Task, record: Record) -> Arrays:
    with timed(record, "import_seconds"):
        from sklearn.decomposition import NMF, LatentDirichletAllocation
    counts = task.counts.astype(float)
    options = {"random_state": task.seed, **task.limit("max_iter"), **task.settings}
    with timed(record, "seconds"):
        if task.model == "LDA":
            model = LatentDirichletAllocation(task.num_topics, n_jobs=CORES, **options)
            return {"topic_word": model.fit(counts).components_}
        model = NMF(task.num_topics, **options)
        left = model.fit_transform(counts)
        return {"topic_word": model.components_, "left": left, "right": model.components_}


def fit_ptm(task: Task, record: Record) -> Arrays:
    with timed(record, "import_seconds"):
        from poisson_topicmodels import PF
    counts, words = task.counts.astype(np.float32), np.array(task.vocabulary)
    with timed(record, "seconds"):
        model = PF(counts, words, task.num_topics, task.settings["batch_size"])
        model.train_step(task.iterations, task.settings["lr"], random_seed=task.seed)
        word_topic = model.return_beta()
    return {"topic_word": task.reorder(word_topic.to_numpy().T, word_topic.index)}


# name: the function or its module:name, and the distributions whose versions are reported
IMPLEMENTATIONS = {
    "topica": (fit_topica, ["jax", "numpyro"]),
    "tomotopy": (fit_tomotopy, ["tomotopy"]),
    "rust": ("libraries.model_fits:rust", ["topica"]),
    "gensim": (fit_gensim, ["gensim"]),
    "sklearn": (fit_sklearn, ["scikit-learn"]),
    "ptm": (fit_ptm, ["poisson-topicmodels", "jax"]),
}


def main(folder: Path) -> Record:
    fields = json.loads((folder / "task.json").read_text())
    task = Task(folder, sparse.load_npz(folder / "counts.npz"), **fields)
    function, distributions = IMPLEMENTATIONS[task.implementation]
    function = task.function or function
    function = pkgutil.resolve_name(function) if isinstance(function, str) else function
    try:
        # Our own distribution is topica-jax, so it can never pass for the Rust package here.
        record: Record = {"versions": {name: version(name) for name in distributions}}
    except PackageNotFoundError as error:
        return {"status": "not installed", "reason": f"no {error.name} in its environment"}
    arrays = (refit_topica if task.repeats > 1 else function)(task, record)
    record.update(status="ok", peak_bytes=peak_bytes())
    np.savez(folder / "arrays.npz", **arrays)
    return record


def serve(folders: list[Path]) -> None:
    for folder in folders:
        (folder / "result.json").write_text(json.dumps(main(folder)))

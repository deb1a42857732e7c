"""The fits of bilingual.py. Like worker.py, this relies only on NumPy and SciPy.

Two corpora arrive as one block-diagonal matrix, with the first one's shape in `first`.
"""

from dataclasses import replace

import numpy as np
from worker import Arrays, Record, Task, timed

SIDES = ("a", "b")


def _sides(task: Task) -> dict[str, Task]:
    docs, words = task.arrays()["first"]
    return {
        "a": replace(task, counts=task.counts[:docs, :words], vocabulary=task.vocabulary[:words]),
        "b": replace(task, counts=task.counts[docs:, words:], vocabulary=task.vocabulary[words:]),
    }


def our_etm(task: Task, record: Record) -> Arrays:
    import topica

    model, corpus_type = topica.ETM, topica.Corpus
    vectors = dict(zip(task.vocabulary, task.arrays()["vectors"], strict=True))
    with timed(record, "seconds"):
        corpus = corpus_type.from_matrix(task.counts, task.vocabulary)
        fit = model(task.num_topics, embeddings=vectors, seed=task.seed).fit(corpus, progress=False)
    record["notes"] = f"{len(fit.history)} passes"
    return {"topic_word": fit.topic_word}


def rust_etm(task: Task, record: Record) -> Arrays:
    import topica

    tokens, vectors = list(task.tokens()), task.arrays()["vectors"].astype(float)
    with timed(record, "seconds"):
        model = topica.ETM(task.num_topics, seed=task.seed)
        model.fit(tokens, vectors, task.vocabulary, progress=False, **task.limit("iters"))
    record["notes"] = f"{len(model.fit_history)} iterations; converged: {model.converged}"
    return {"topic_word": task.reorder(np.asarray(model.topic_word), model.vocabulary)}


def our_infoctm(task: Task, record: Record) -> Arrays:
    import topica

    model, corpus_type = topica.InfoCTM, topica.Corpus
    sides, pairs = _sides(task), task.arrays()["dictionary"].tolist()
    with timed(record, "seconds"):
        corpora = {n: corpus_type.from_matrix(s.counts, s.vocabulary) for n, s in sides.items()}
        fit = model(task.num_topics, dictionary=pairs, seed=task.seed, **task.settings).fit(
            corpora, progress=False
        )
    record["notes"] = f"{len(fit.history)} passes"
    return {f"{p}_{n}": getattr(fit[n], p) for n in SIDES for p in ("topic_word", "doc_topic")}


def rust_infoctm(task: Task, record: Record) -> Arrays:
    import topica

    sides, pairs = _sides(task), list(map(tuple, task.arrays()["dictionary"].tolist()))
    tokens, settings = [list(side.tokens()) for side in sides.values()], dict(task.settings)
    options = {"batch_size": settings.pop("batch_size", 128), **task.limit("iters")}
    with timed(record, "seconds"):
        model = topica.InfoCTM(task.num_topics, seed=task.seed, **settings)
        model.fit(*tokens, dictionary=pairs, progress=False, **options)
    record["notes"] = f"{len(model.fit_history)} epochs"
    arrays = {f"doc_topic_{n}": np.asarray(model.doc_topic(n)) for n in SIDES}
    for n, side in sides.items():
        arrays[f"topic_word_{n}"] = side.reorder(model.topic_word(n), model.vocabulary(n))
    return arrays

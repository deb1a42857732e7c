"""A corpus on disk, written and fitted in separate processes, so that a fit's memory is its own."""

import numpy as np

from libraries.worker import Arrays, Record, Task, timed

PART = 50_000  # documents written at once


def write(task: Task, record: Record) -> Arrays:
    import topica

    parts = (task.counts[i : i + PART] for i in range(0, task.counts.shape[0], PART))
    corpora = (topica.Corpus.from_matrix(part, task.vocabulary) for part in parts)
    topica.DiskCorpus.write(corpora, task.settings["folder"])
    return {}


def fit(task: Task, record: Record) -> Arrays:
    import topica

    with timed(record, "seconds"):
        corpus = topica.DiskCorpus(task.settings["folder"])
        found = topica.LDA(task.num_topics, seed=task.seed).fit(corpus, **task.limit("max_passes"))
    record["passes"] = len(found.history)
    return {"topic_word": np.asarray(found.topic_word)}

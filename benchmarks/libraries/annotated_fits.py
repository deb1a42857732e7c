"""As model_fits.py, for the models of labels, outcomes, authors, links, translations and vectors.

Lists in the metadata are joined by ";". The documents of the array `test` are not fitted, and give
`predicted`. The array `pairs` gives `link_scores`. Two languages' words lie side by side, with the
first one's number in the array `first`. Authors are in sorted order in `author_topic`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from libraries.worker import CORES, Arrays, Record, Task, timed

MODELS = {"LabeledLDA", "SupervisedLDA", "AuthorTopic", "RTM", "PolylingualLDA", "ContextualTM"}


def _parts(task: Task) -> tuple[Task, Task, Any]:
    """The documents to fit, those to predict, and the first ones' metadata."""
    test = task.arrays().get("test", np.zeros(task.counts.shape[0], bool))
    metadata = task.metadata()
    train, held_out = (replace(task, counts=task.counts[rows]) for rows in (~test, test))
    return train, held_out, None if metadata is None else metadata[~test].reset_index(drop=True)


def _languages(task: Task) -> dict[str, Task]:
    first = int(task.arrays()["first"])
    spans = {"a": slice(first), "b": slice(first, None)}
    return {
        name: replace(task, counts=task.counts[:, span], vocabulary=task.vocabulary[span])
        for name, span in spans.items()
    }


def ours(task: Task, record: Record) -> Arrays:
    with timed(record, "import_seconds"):
        import topica

        model_type, corpus_of = getattr(topica, task.model), topica.Corpus.from_matrix
    (train, test, metadata), given, settings = _parts(task), task.arrays(), dict(task.settings)
    settings |= {name: given[name] for name in ("links", "embeddings") if name in given}
    settings |= {"num_topics": task.num_topics} if task.model != "LabeledLDA" else {}
    settings |= {"separator": ";"} if settings.keys() & {"labels", "authors"} else {}
    with timed(record, "seconds"):
        if task.model == "PolylingualLDA":
            corpus = {n: corpus_of(x.counts, x.vocabulary) for n, x in _languages(task).items()}
        else:
            corpus = corpus_of(train.counts, task.vocabulary, metadata)
        model = model_type(seed=task.seed, **settings)
        fit = model.fit(corpus, progress=False, **task.limit("max_passes"))
        found = {"topic_word": fit.topic_word, "doc_topic": fit.doc_topic}
        match task.model:
            case "LabeledLDA":
                shares = fit.transform(corpus_of(test.counts, task.vocabulary))
                found["predicted"] = np.array(fit.topic_names)[shares.argmax(1)]
            case "SupervisedLDA":
                found["predicted"] = fit.predict(corpus_of(test.counts, task.vocabulary))
            case "AuthorTopic":
                found["author_topic"] = fit.author_topic
            case "RTM":
                found["link_scores"] = fit.link_probability(*given["pairs"].T)
            case "ContextualTM":
                found["doc_cluster"] = fit.doc_topic.argmax(1)
    record.update(passes=len(fit.history), converged=bool(fit.converged))
    return {name: np.asarray(x) for name, x in found.items()}


def rust(task: Task, record: Record) -> Arrays:
    with timed(record, "import_seconds"):
        import topica
    topica.enable_experimental()
    (train, test, metadata), given, options = _parts(task), task.arrays(), task.limit("iters")
    tokens, new, found = list(train.tokens()), list(test.tokens()), {}

    def lists(setting: str) -> list[list[str]]:
        return [str(cell).split(";") for cell in metadata[task.settings[setting]]]

    with timed(record, "seconds"):
        if task.model == "LabeledLDA":
            model = topica.LabeledLDA(seed=task.seed, num_threads=CORES)
        elif task.model == "ContextualTM":  # BERTopic finds its own number of topics
            model = topica.BERTopic(seed=task.seed)
        else:
            model = getattr(topica, task.model)(task.num_topics, seed=task.seed)
        match task.model:
            case "LabeledLDA":
                model.fit(tokens, lists("labels"), **options)
                found["predicted"] = np.array(model.labels)[np.argmax(model.transform(new), 1)]
            case "SupervisedLDA":  # it has only the normal family
                outcome = metadata[task.settings["outcome"]].astype(float).tolist()
                model.fit(tokens, outcome, num_threads=CORES, **options)
                found["predicted"] = model.predict(new)
            case "AuthorTopic":
                model.fit(tokens, lists("authors"), **options)
                found["author_topic"] = np.asarray(model.author_topic)[np.argsort(model.authors)]
            case "RTM":
                model.fit(tokens, list(map(tuple, given["links"].tolist())), **options)
                found["link_scores"] = [model.predict_link(*x) for x in given["pairs"].tolist()]
            case "ContextualTM":
                model.fit(tokens, given["embeddings"].astype(float))
                found["doc_cluster"] = model.labels  # the outliers count as one more
            case "PolylingualLDA":
                sides = _languages(task)
                model.fit({name: list(side.tokens()) for name, side in sides.items()}, **options)
                found["topic_word"] = np.hstack(
                    [x.reorder(model.topic_word(n), model.vocabulary(n)) for n, x in sides.items()]
                )
        if "topic_word" not in found:
            found["topic_word"] = task.reorder(model.topic_word, model.vocabulary)
        found["doc_topic"] = model.doc_topic
    return {name: np.asarray(x) for name, x in found.items()}

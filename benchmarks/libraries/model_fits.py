"""Any model of the roster, fitted by topica or by the Rust topica, with results in one form.

Like worker.py, which calls it, this runs in either environment. A task's settings have our names.
Both functions return those of these arrays that the model has:

    topic_word (K, V)     doc_topic (D, K)      doc_cluster (D,)       doc_paths (D, depth)
    by_group (G, K, V)    by_time (T, K, V)     trajectory (n, K)      positions (authors,)
    super_topics (S, K)   topic_times (K,)      coefficients (terms, K), without the intercept

Groups and authors are in sorted order. InfoCTM's two corpora arrive as one block-diagonal matrix,
with the first one's shape in the array `first`, and its results leave joined in the same way.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from libraries import annotated_fits
from libraries.worker import CORES, Arrays, Record, Task, timed

SIDES = ("a", "b")
# The Rust topica's other models use every core unasked, or have only one thread.
THREADED = "LDA", "DMR", "SeededLDA", "KeyATM", "BTM", "PA"
POSITIONS = np.linspace(0, 1, 25)


def sides_of(task: Task) -> dict[str, Task]:
    docs, words = task.arrays()["first"]
    return {
        "a": replace(task, counts=task.counts[:docs, :words], vocabulary=task.vocabulary[:words]),
        "b": replace(task, counts=task.counts[docs:, words:], vocabulary=task.vocabulary[words:]),
    }


def ours(task: Task, record: Record) -> Arrays:
    if task.model in annotated_fits.MODELS:
        return annotated_fits.ours(task, record)
    with timed(record, "import_seconds"):
        import topica

        model_type, corpus_type = getattr(topica, task.model), topica.Corpus
    settings, given, metadata = dict(task.settings), task.arrays(), task.metadata()
    if task.num_topics and "keywords" not in settings:
        settings["num_topics"] = task.num_topics
    if task.model in ("ETM", "DETM") and "vectors" in given:
        settings["embeddings"] = dict(zip(task.vocabulary, given["vectors"], strict=True))
    with timed(record, "seconds"):
        if task.model == "InfoCTM":
            settings["dictionary"] = given["dictionary"].tolist()
            sides = sides_of(task).items()
            corpus = {name: corpus_type.from_matrix(s.counts, s.vocabulary) for name, s in sides}
        elif task.model == "NarrativeTM":
            corpus = corpus_type.from_texts(metadata["text"], min_df=int(given.get("min_df", 1)))
        else:
            corpus = corpus_type.from_matrix(task.counts, task.vocabulary, metadata=metadata)
        model = model_type(seed=task.seed, **settings)
        fit = model.fit(corpus, progress=False, **task.limit("max_passes"), **task.fit_options)
        arrays = _our_results(task, fit)
    record.update(passes=len(fit.history), converged=bool(fit.converged))
    return arrays


def _our_results(task: Task, fit: Any) -> Arrays:
    if task.model == "InfoCTM":
        return {
            "topic_word": np.hstack([fit[side].topic_word for side in SIDES]),
            "doc_topic": np.vstack([fit[side].doc_topic for side in SIDES]),
        }
    found = {}
    if task.model not in ("Wordfish", "Wordshoal"):
        found["topic_word"] = task.reorder(fit.topic_word, fit.vocabulary)
        found["doc_topic"] = fit.doc_topic
    if "prevalence" in task.settings:
        found["coefficients"] = fit.coefficients.to_numpy(float)[1:]
    if "content" in task.settings:
        found["by_group"] = fit.topic_word_by_group[np.argsort(fit.groups)]
    if "author" in task.settings:
        positions = fit.positions.sort_index()
        found |= {"positions": positions["estimate"], "se": positions["se"]}
    match task.model:
        case "DTM" | "DETM":
            found["by_time"] = fit.topic_word_by_time
        case "TopicsOverTime":
            found["topic_times"] = fit.estimates["time_mean"]
        case "PA":
            found["super_topics"] = fit.super_topics
        case "STS":
            found["by_group"] = _by_sentiment(task, fit.topic_word_at, fit.doc_sentiment)
        case "NarrativeTM":
            found["trajectory"] = fit.trajectory(POSITIONS)
        case "GSDMM" | "BTM":
            found["doc_cluster"] = fit.doc_cluster
        case "HLDA":
            found["doc_paths"] = fit.doc_paths
    return {name: np.asarray(x) for name, x in found.items()}


def _sentiment_codes(task: Task) -> np.ndarray:
    return np.unique(task.metadata()[task.settings["sentiment"]], return_inverse=True)[1]


def _by_sentiment(task: Task, topic_word_at: Any, doc_sentiment: Any) -> np.ndarray:
    """(2, K, V): each topic at the mean sentiment of each of the column's two groups."""
    means = [np.asarray(doc_sentiment)[_sentiment_codes(task) == code].mean(0) for code in (0, 1)]
    return np.array([[topic_word_at(x)[k] for k, x in enumerate(row)] for row in means])


def rust(task: Task, record: Record) -> Arrays:
    if task.model in annotated_fits.MODELS:
        return annotated_fits.rust(task, record)
    with timed(record, "import_seconds"):
        import topica

        model_type = getattr(topica, task.model)
    topica.enable_experimental()
    settings, data, options = _rust_call(task, topica.Corpus.from_documents)
    with timed(record, "seconds"):
        model = model_type(seed=task.seed, **settings)
        model.fit(*data, **options)
        return {name: np.asarray(x) for name, x in _rust_results(task, model).items()}


def _rust_call(task: Task, corpus_of: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The constructor's settings, and `fit`'s arguments and options, under the peer's names."""
    settings, given = dict(task.settings), task.arrays()
    options: dict[str, Any] = task.limit("iters")

    def column(setting: str) -> list[Any]:
        return task.metadata()[settings.pop(setting)].tolist()

    if settings.pop("log_counts", False):
        task = replace(task, counts=task.counts.astype(float).log1p().rint().astype(int))
    if task.model == "KeyATM":
        settings["num_topics"] = len(settings["keywords"]) + settings.pop("num_residual_topics", 0)
    elif "keywords" in settings:
        settings["seed_words"] = settings.pop("keywords")
        settings["residual"] = settings.pop("num_residual_topics", 0)
    elif task.num_topics:
        settings["num_topics"] = task.num_topics
    if "prevalence" in given:
        settings.pop("prevalence", None)
        name = {"DMR": "features", "KeyATM": "covariates"}.get(task.model, "prevalence")
        options[name] = given["prevalence"]
    if "content" in settings:
        options["groups" if task.model == "SAGE" else "content"] = column("content")
    if "author" in settings:
        name = "speakers" if task.model == "Wordshoal" else "group"
        options[name] = [str(author) for author in column("author")]
    if "time" in settings:
        options["times"] = np.unique(column("time"), return_inverse=True)[1].tolist()
    if task.model in THREADED:
        settings.setdefault("num_threads", CORES)
    match task.model:
        case "HLDA":
            options["num_threads"] = settings.pop("num_threads", CORES)
        case "NMF":
            settings["weighting"] = "count"
        case "LSA":  # a direct solver, with no iterations
            settings["weighting"], options = "count", {}
        case "HDP":
            del settings["max_topics"]
            settings["gamma"] = settings.pop("concentration", 1.0)
        case "Wordshoal":
            options["domains"] = [str(debate) for debate in column("debate")]
        case "PA":
            settings["num_sub"] = settings.pop("num_topics")
            settings["num_super"] = settings.pop("num_super_topics")
        case "STS":
            del settings["sentiment"]
            codes = _sentiment_codes(task).astype(float)
            options |= {"sentiment_seed": codes.tolist(), "prevalence": codes[:, None]}
        case "ETM" | "DETM":
            vectors = given["vectors"].astype(float)
            return settings, [list(task.tokens()), vectors, task.vocabulary], options
        case "InfoCTM":
            options["dictionary"] = list(map(tuple, given["dictionary"].tolist()))
            options["batch_size"] = settings.pop("batch_size", 128)
            return settings, [list(side.tokens()) for side in sides_of(task).values()], options
        case "NarrativeTM":
            known = {*task.vocabulary, "."}
            texts = (re.findall(r"[\w'-]+|\.", text.lower()) for text in task.metadata()["text"])
            tokens = [[word for word in words if word in known] for words in texts]
            return settings | {"segment_by": "sentence"}, [tokens], options
    return settings, [corpus_of(list(task.tokens()))], options


def _rust_results(task: Task, model: Any) -> dict[str, Any]:
    def ordered(topic_word: Any) -> np.ndarray:
        return task.reorder(topic_word, model.vocabulary)

    found = {}
    if "author" in task.settings:
        order = np.argsort(model.author_names)
        positions = model.ideal_points if task.model == "TBIP" else model.author_positions
        found = {"positions": np.ravel(positions)[order], "se": np.ravel(model.position_se)[order]}
    if "content" in task.settings:
        by_group = model.topic_word if task.model == "SAGE" else model.topic_word_by_group
        found["by_group"] = ordered(by_group).swapaxes(0, 1)[np.argsort(model.groups)]
    match task.model:
        case "Wordfish" | "Wordshoal":
            return found
        case "DETM":
            found["by_time"] = ordered(model.beta_over_time)
        case "TopicsOverTime":
            found["topic_times"] = model.topic_time_mean
        case "PA":
            found["super_topics"] = model.super_sub / np.sum(model.super_sub, 1, keepdims=True)
        case "STS":
            found["by_group"] = ordered(_by_sentiment(task, model.topic_word_at, model.sentiment))
        case "BTM":
            found["doc_cluster"] = np.argmax(model.doc_topic, 1)
        case "InfoCTM":
            sides = sides_of(task).items()
            topics = [s.reorder(model.topic_word(n), model.vocabulary(n)) for n, s in sides]
            shares = [model.doc_topic(side) for side in SIDES]
            return {"topic_word": np.hstack(topics), "doc_topic": np.vstack(shares)}
        case "HLDA":
            return {"topic_word": ordered(model.topic_word), "doc_paths": model.doc_paths}
        case "SAGE":
            found["topic_word"] = ordered(model.topic_word_marginal)
        case "DTM":
            found["by_time"] = ordered([model.topic_word(t) for t in range(model.num_times)])
            found["topic_word"] = found["by_time"].mean(0)
        case "STM" if "prevalence" in task.settings:  # its last topic is the reference
            found["coefficients"] = np.pad(model.prevalence_effects[1:], [(0, 0), (0, 1)])
        case "DMR" | "KeyATM" if "prevalence" in task.settings:
            found["coefficients"] = model.feature_effects.T[1:]
        case "NarrativeTM":  # it counts the full stops that mark its sentences as words
            with_stop = replace(task, vocabulary=[*task.vocabulary, "."])
            found["topic_word"] = with_stop.reorder(model.topic_word, model.vocabulary)[:, :-1]
            found["trajectory"] = model.global_trajectory(POSITIONS)
        case "GSDMM":
            found["doc_cluster"] = model.doc_cluster
    if "topic_word" not in found:
        found["topic_word"] = ordered(model.topic_word)
    return found | {"doc_topic": model.doc_topic}

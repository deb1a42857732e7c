"""What the release's samples hold, and how results are read off a fit. Public names only.

tests/samples/69dfeeb/generate.py ran this file under the release, so it describes files that are
never saved again. If it stops working, the fault is in the library.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import topica

SAMPLES = Path(__file__).parents[1] / "samples" / "69dfeeb"
KEYWORDS = {"trees": ["oak", "elm"], "fish": ["cod", "eel"]}


def read(name):
    return json.loads((SAMPLES / f"{name}.json").read_text("utf-8"))


@cache
def corpus(name):
    if name == "disk":
        return topica.DiskCorpus(SAMPLES / "corpora" / "disk")
    if name == "bilingual":
        return topica.Corpus.stack({"en": corpus("mixed"), "xx": corpus("foreign")})
    saved = read(f"corpora/{name}")
    metadata = pd.DataFrame(saved["metadata"])
    if "date" in metadata:
        metadata["date"] = pd.to_datetime(metadata["date"])
    if name == "texts":
        return topica.Corpus.from_texts(saved["texts"], metadata, stem=True, min_df=6)
    return topica.Corpus.from_tokens([text.split() for text in saved["texts"]], metadata)


def supervised(docs, num_topics, eta=0.1):
    with numpyro.plate("topics", num_topics):
        beta = numpyro.sample("topic_word", dist.Dirichlet(jnp.full(docs.num_words, eta)))
        weights = numpyro.sample("weights", dist.Normal(0.0, 2.0))
    with docs.plate():
        theta = numpyro.sample("doc_topic", dist.Dirichlet(jnp.full(num_topics, 0.3)))
        numpyro.sample("words", topica.Admixture(theta, beta), obs=docs.counts)
        numpyro.sample("outcome", dist.Normal(theta @ weights, 1.0), obs=docs["year"] - 2021)


def renamed(docs, num_topics):
    with numpyro.plate("topics", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(docs.num_words, 0.1)))
    with docs.plate():
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, 0.1)))
        numpyro.sample("words", topica.Admixture(theta, beta), obs=docs.counts)


def encoder(docs, num_topics):
    weights = numpyro.param("encoder", jnp.zeros((docs.num_words, num_topics)))
    tokens = docs.dense_counts @ jax.nn.softmax(weights)
    with docs.plate():
        numpyro.sample("theta", dist.Dirichlet(0.1 + tokens))


def adapter(sites):
    return sites["beta"], sites["theta"]


# What `topica.load` is given as program=.
PROGRAMS = {
    "program": supervised,
    "guide-and-adapter": topica.Model(renamed, 3, guide=encoder, adapter=adapter),
}


class Resumed(NamedTuple):
    model: topica.Model
    corpus: str
    stop: int  # the passes in the checkpoint
    end: int  # and after resuming
    options: dict


def _resumed(model, corpus, stop, end, **options):
    return Resumed(model, corpus, stop, end, {"tol": 0} | options)


_TBIP = topica.TBIP(3, author="author")
# Most stop early, while the topics still move, so that a part of the state cannot be lost unseen.
CHECKPOINTS = {
    "full-batch": _resumed(topica.LDA(4), "council", 3, 7),
    "newton": _resumed(topica.CTM(3), "council", 7, 12),
    "minibatch": _resumed(topica.LDA(4), "council", 2, 5, batch_size=25),
    "streamed": _resumed(topica.LDA(4), "disk", 2, 5, batch_size=25),
    "grouped": _resumed(_TBIP, "mixed", 4, 8),
    "accumulated": _resumed(_TBIP, "wide", 3, 6),
    "general": _resumed(topica.ProdLDA(3, hidden=8), "mixed", 2, 4),
    "modes": _resumed(topica.NMF(3), "council", 2, 6),
    "keywords": _resumed(topica.SeededLDA(KEYWORDS, num_residual_topics=1), "mixed", 2, 6),
    "before-search": _resumed(topica.HDP(6), "mixed", 5, 80),
    "after-search": _resumed(topica.HDP(6), "mixed", 80, 85),
}

_COMMON = "vocabulary doc_ids history converged stop_reason plan estimates"
_TOPICS = "num_topics topic_names topic_word doc_topic"
_OWN = """
    coefficients discrimination doc_cluster doc_paths embedding_coverage groups positions
    singular_values times topic_correlation topic_positions topic_vectors topic_word_by_group
    topic_word_by_time tree word_slopes word_vectors words
"""


def _attribute(name):
    return lambda fit: getattr(fit, name)


# The results that need no fitting, by the attribute that gives each.
RESULTS = {name: _attribute(name) for name in f"{_COMMON} {_TOPICS} {_OWN}".split()} | {
    "model": lambda fit: type(fit.model).__name__,
    "topic_table": lambda fit: fit.topic_table(n=3),
    "changing_words": lambda fit: fit.changing_words(0, 2),
    "word_evolution": lambda fit: fit.word_evolution(0, fit.top_words(1)[0][0]),
    "word_contrast": lambda fit: fit.word_contrast(0, *fit.groups[:2], n=3),
    "trajectory": lambda fit: fit.trajectory([0, 0.5, 1]),
    "trajectory_table": lambda fit: fit.trajectory_table([0, 0.5, 1]),
    "pole_words": lambda fit: fit.pole_words(2),
    "topic_word_at": lambda fit: fit.topic_word_at(1.0),
}


def settings(fit):
    """The constructor's arguments that are plain data."""
    kinds = str, int, float, list, tuple, dict, type(None)
    return {name: x for name, x in fit.model.get_params().items() if isinstance(x, kinds)}


def spreads(fit):
    """Each site's mean absolute deviation, which only its posterior factor can give."""
    return {name: np.abs(x - x.mean(0)).mean() for name, x in fit.draws(300).items()}


def applied(fit, name):
    """What the fit makes of some of its corpus's documents, taken as new ones."""
    if name == "bilingual":
        parts = {"en": "mixed", "xx": "foreign"}
        return {side: applied(fit[side], part) for side, part in parts.items()}
    new = corpus(name).subset(slice(None, None, 7))
    if name == "texts" and isinstance(fit.model, topica.LDA):
        new = read("corpora/texts")["texts"][::7]  # for the fit's own recipe to stem and count
    return fit.score(new) if isinstance(fit.model, topica.Wordfish) else fit.transform(new)


def plain(value):
    """As JSON holds it. A table becomes its columns, and its index under ``"(index)"``."""
    if isinstance(value, pd.Series):
        value = value.to_frame("(values)")
    if isinstance(value, pd.DataFrame):
        return plain({"(index)": value.index} | {str(name): value[name].array for name in value})
    if hasattr(value, "items"):
        return {str(name): plain(x) for name, x in value.items()}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = np.asarray(value).tolist()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    if np.iterable(value):
        return [plain(x) for x in value]
    if pd.isna(value):
        return None
    return float(f"{value:.9g}") if isinstance(value, float) else value

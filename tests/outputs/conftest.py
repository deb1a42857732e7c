import warnings

import numpy as np
import pandas as pd
import pytest

import topica
from tests.release import cases
from topica.datasets import council

MARKUP = [
    "</script><img src=x onerror=alert(1)>",
    "$x^$",
    "=1+1",
    "_under",
    r"\input{x}&%#",
    "café",
    "鱼",
    "{{7*7}}",
]


@pytest.fixture(scope="session")
def sample():
    """Opens a saved fit of a model, which spares the tests a fitting of each."""
    return lambda name: topica.load(cases.SAMPLES / "fits" / f"{name}.topica")


@pytest.fixture(scope="session")
def data():
    return council(100)


@pytest.fixture(scope="session")
def stm(data):
    """Stopped before it converged."""
    model = topica.STM(3, prevalence="~ party + year", content="party")
    with pytest.warns(UserWarning, match="did not converge"):
        fit = model.fit(data.corpus, max_passes=5)
    fit.topic_names = ["first", "second", "third"]
    return fit


@pytest.fixture(scope="session")
def effects(stm):
    with warnings.catch_warnings(action="ignore"):
        return topica.estimate_effect(stm, "~ party + year", num_samples=3)


@pytest.fixture(scope="session")
def planted(data):
    """The council's true topics and shares."""
    parts = data.topic_word, data.corpus.vocabulary, data.doc_topic
    return topica.Topics(
        *parts,
        metadata=data.corpus.metadata,
        topic_names=data.topic_names,
        lengths=data.corpus.counts.sum(1),
    )


@pytest.fixture(scope="session")
def marked():
    """Three topics whose words, names, ids, metadata and texts are all markup of some kind."""
    words = [*MARKUP, "plain"]
    topic_word = np.kron(np.eye(3), [[8, 4, 2]]) + np.array([[1.5, 0, 0] * 3]) + 0.01
    shares = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7]])
    metadata = pd.DataFrame({"<b>by</b>": MARKUP[:4]}, ["=A1", "<i>", "007", "@x"])
    tokens = [words[:3], words[3:6], words[3:5], words[6:]]
    corpus = topica.Corpus.from_tokens(tokens, metadata)
    fit = topica.Topics(topic_word, words, shares, metadata=metadata, topic_names=MARKUP[:3])
    return fit, corpus


@pytest.fixture(scope="session")
def large():
    """K=100 on 100,000 long documents and 60,000 words, with no fitting."""
    from scipy import sparse

    rng, num_docs, num_words = np.random.default_rng(0), 100_000, 60_000
    words = [f"词语word{j}" for j in range(num_words)]
    columns = rng.integers(0, num_words, 3 * num_docs)
    rows = np.repeat(np.arange(num_docs), 3)
    counts = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (num_docs, num_words))
    metadata = pd.DataFrame({f"column {j}": ["某个很长的值" * 20] * num_docs for j in range(10)})
    corpus = topica.Corpus.from_matrix(counts, words, metadata)
    corpus._texts = ["很长的文件" * 2000] * num_docs
    topic_word = rng.random((100, num_words)) ** 40 / np.arange(1, num_words + 1)
    return topica.Topics(
        topic_word, words, rng.random((num_docs, 100)), metadata=corpus.metadata
    ), corpus

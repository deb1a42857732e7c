"""As real_data.py, for corpora with labels, authors, links, pairs and vectors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score

import harness
import topica
from libraries.worker import Arrays, Record
from scorecard import real_data as d
from scorecard.real_data import Data

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FEW_DOCS = 2000  # on which the peer converges


def _few(data: Data) -> Data:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.counts.getnnz(1)))[:FEW_DOCS]
    return Data(data.counts[rows], data.vocabulary, data.metadata.iloc[rows])


def _split(data: Data, column: str, values: pd.Series, test: np.ndarray) -> Data:
    """The held-out values are the key. In the metadata, a training document's stand for them."""
    shown = pd.DataFrame({column: values.where(~test, values[~test].iloc[0])})
    return replace(data, metadata=shown, arrays={"test": test}, key=values[test].to_numpy())


def _queries(root: Path, smoke: bool) -> tuple[Data, topica.Corpus]:
    table = pd.read_csv(root / "banking77" / "docs.csv.gz")
    corpus = topica.Corpus.from_dataframe(table[:: 15 if smoke else 1])
    counts = sparse.csr_matrix(corpus.counts, dtype=np.int32)
    return Data(counts, corpus.vocabulary, corpus.metadata), corpus


def _labelled(data: Data) -> Data:
    test = (data.metadata["split"] == "test").to_numpy()
    return _split(data, "labels", data.metadata["label"], test)


def labelled_queries(root: Path, smoke: bool) -> Data:
    return _labelled(_queries(root, smoke)[0])


def labelled_posts(root: Path, smoke: bool) -> Data:
    return _labelled(d._load(root / "20newsgroups", smoke))


def rated_blogs(root: Path, smoke: bool) -> Data:
    data = _few(d._load(root / "poliblog5k", smoke))
    liberal = (data.metadata["rating"] == "Liberal").astype(int)
    return _split(data, "outcome", liberal, np.arange(len(liberal)) % 4 == 0)


def speeches(root: Path, smoke: bool) -> Data:
    """Every fifth speech of each senator is held out."""
    data = _few(d._load(root / "senate_speeches_114", smoke))
    used = np.flatnonzero(data.counts.getnnz(0) >= 5)
    counts, words = data.counts[:, used], [data.vocabulary[j] for j in used]
    authors = data.metadata["author"][(kept := counts.getnnz(1) > 0)]
    test = (authors.groupby(authors).cumcount() % 5 == 4).to_numpy()
    key = counts[kept][test], np.unique(authors, return_inverse=True)[1][test]
    return Data(counts[kept][~test], words, authors[~test].to_frame("authors"), key=key)


def linked_posts(root: Path, smoke: bool) -> Data:
    """Planted links, of which four in five join posts of one newsgroup. A fifth are held out."""
    data, rng = _few(d._load(root / "20newsgroups", smoke)), np.random.default_rng(0)
    groups = data.metadata["label_id"].to_numpy()
    pairs = rng.permutation(np.transpose(np.triu_indices(len(groups), 1)))
    alike = groups[pairs[:, 0]] == groups[pairs[:, 1]]
    linked = rng.random(len(pairs)) < np.where(
        alike, 1.6 / alike.sum(), 0.4 / (~alike).sum()
    ) * len(groups)
    later, links = np.split(pairs[linked], [linked.sum() // 5])
    scored = np.vstack([later, pairs[~linked][: 5 * len(later)]])
    arrays = {"links": links, "pairs": scored}
    return replace(data, metadata=None, arrays=arrays, key=np.arange(len(scored)) < len(later))


def paired_news(root: Path, smoke: bool) -> Data:
    """The corpora have no translations, so a pair is two articles of one class.

    Further pairs are held out, less the words that the fitted ones lack.
    """
    sides = [d._load(root / "ecnews_en_zh" / language, smoke) for language in ("en", "zh")]
    places = []
    for side in sides:
        table = side.metadata[["label"]].assign(row=np.arange(len(side.metadata)))
        table = table[side.counts.getnnz(1) > 0].sample(frac=1, random_state=0)
        places.append(table.assign(rank=table.groupby("label").cumcount()))
    pairs = pd.merge(*places, on=["label", "rank"]).query(f"rank < {FEW_DOCS * 5 // 8}")
    (a, b), test = sides, (pairs["rank"] % 5 == 4).to_numpy()
    counts = sparse.hstack([a.counts[pairs["row_x"]], b.counts[pairs["row_y"]]], "csr")
    held_out = sparse.csr_matrix(counts[test].multiply(counts[~test].getnnz(0) > 0))
    arrays = {"first": np.array(len(a.vocabulary))}
    return Data(counts[~test], a.vocabulary + b.vocabulary, None, arrays, held_out)


def embedded_queries(root: Path, smoke: bool) -> Data:
    """The vectors are read from banking77/vectors.npy, or else need the extra `embeddings`."""
    from topica.models.shared.encoders import embed

    (data, corpus), saved = _queries(root, smoke), root / "banking77" / "vectors.npy"
    try:
        vectors = (
            np.load(saved)[corpus.metadata.index]
            if saved.exists()
            else embed(ENCODER, corpus.texts)
        )
    except ValueError as error:
        print(error)
        vectors = np.zeros((0, 0))  # so that this job fails, and the others run
    arrays = {"embeddings": np.asarray(vectors)}
    return replace(data, metadata=None, arrays=arrays, key=data.metadata["label"])


def accurate(data: Data, fit: Arrays) -> Record:
    predicted = fit["predicted"] > 0.5 if data.key.dtype.kind == "i" else fit["predicted"]
    return {"accuracy": float((predicted == data.key).mean())} | d.coherent(data, fit)


def by_author(data: Data, fit: Arrays) -> Record:
    """Perplexity of the held-out speeches, given only who made them."""
    counts, rates = data.key[0].tocoo(), fit["author_topic"] @ fit["topic_word"]
    seen = data.counts.getnnz(0)[counts.col] > 0
    logs = np.log(rates[data.key[1][counts.row[seen]], counts.col[seen]])
    perplexity = float(np.exp(-np.average(logs, weights=counts.data[seen])))
    return {"perplexity": perplexity} | d.coherent(data, fit)


def ranked(data: Data, fit: Arrays) -> Record:
    return {"auc": roc_auc_score(data.key, fit["link_scores"])} | d.coherent(data, fit)


def in_both_languages(data: Data, fit: Arrays) -> Record:
    """The mean of the languages' scores. Perplexity is of each article given half its words."""
    first, scores = int(data.arrays["first"]), []
    for span in slice(first), slice(first, None):
        given = fit["topic_word"][:, span], data.vocabulary[span], data.counts[:, span]
        scores.append(harness.score(*given, data.key[:, span]))
    return {name: (scores[0][name] + scores[1][name]) / 2 for name in scores[0]}


def clustered(data: Data, fit: Arrays) -> Record:
    return d.clustered(data, fit) | d.coherent(data, fit)

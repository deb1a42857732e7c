"""The corpora of real.py, and the quality of a fit to each."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import harness
import topica
from libraries.worker import Arrays, Record
from topica.analysis.held_out import halves

SMOKE_DOCS, SMOKE_WORDS = 900, 300
NUM_SPANS, FEW_WORDS = 6, 600
NUM_DEBATES, DEBATE_WORDS = 30, 2000
KEYWORDS = {
    "economy": ["economi", "tax", "financi"],
    "war": ["iraq", "troop", "militari"],
    "energy": ["oil", "energi"],
    "polls": ["poll", "vote", "voter"],
    "courts": ["court", "law"],
}


@dataclass(frozen=True)
class Data:
    """A fit gets all but the answer key, which is for scoring alone."""

    counts: sparse.csr_matrix
    vocabulary: list[str]
    metadata: pd.DataFrame | None = None
    arrays: Arrays = field(default_factory=dict)
    key: Any = None
    settings: dict[str, Any] = field(default_factory=dict)  # that come from the data


def _load(folder: Path, smoke: bool) -> Data:
    counts, vocabulary, metadata = harness.load(folder)
    if smoke:
        columns = np.sort(np.argsort(-counts.getnnz(0))[:SMOKE_WORDS])
        named = np.isin(vocabulary, np.concatenate(list(KEYWORDS.values())))
        columns = np.union1d(columns, np.flatnonzero(named))
        counts, vocabulary = counts[:, columns], [vocabulary[j] for j in columns]
        rows = np.random.default_rng(0).permutation(np.flatnonzero(counts.getnnz(1)))[:SMOKE_DOCS]
        counts, metadata = counts[rows], metadata.iloc[rows]
    return Data(counts, vocabulary, metadata)


def poliblog(root: Path, smoke: bool) -> Data:
    data = _load(root / "poliblog5k", smoke)
    metadata = data.metadata.assign(span=pd.cut(data.metadata["day"], NUM_SPANS, labels=False))
    train, held_out = (
        Data(data.counts[rows], data.vocabulary, metadata.iloc[rows])
        for rows in harness.split(len(metadata))
    )
    return replace(train, key=held_out)


def few_blogs(root: Path, smoke: bool) -> Data:
    """A sixth of `poliblog`'s training posts, with word vectors from their own tf-idf."""
    data = poliblog(root, smoke)
    counts = data.counts[::6]
    vectors = _leading_axes(TfidfTransformer().fit_transform(counts).T)
    return replace(data, counts=counts, metadata=data.metadata[::6], arrays={"vectors": vectors})


def few_words(root: Path, smoke: bool) -> Data:
    """The posts of `few_blogs`, over their commonest words."""
    data = few_blogs(root, smoke)
    columns = np.sort(np.argsort(-data.counts.getnnz(0), kind="stable")[:FEW_WORDS])
    words = [data.vocabulary[j] for j in columns]
    held_out = Data(data.key.counts[:, columns], words)
    return Data(data.counts[:, columns], words, data.metadata, key=held_out)


def _leading_axes(matrix: Any) -> np.ndarray:
    """Each row on 50 axes, at length 1."""
    rows = TruncatedSVD(50, random_state=0).fit_transform(matrix)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def keyworded_posts(root: Path, smoke: bool) -> Data:
    data = _load(root / "20newsgroups", smoke)
    return _keyworded(data.counts, data.vocabulary, data.metadata, 10)


def keyworded_queries(root: Path, smoke: bool) -> Data:
    table = pd.read_csv(root / "banking77" / "docs.csv.gz")
    corpus = topica.Corpus.from_dataframe(table[:: 10 if smoke else 1], stopwords=None, min_df=3)
    return _keyworded(sparse.csr_matrix(corpus.counts), corpus.vocabulary, corpus.metadata, 8)


def _keyworded(counts: Any, vocabulary: list[str], metadata: pd.DataFrame, step: int) -> Data:
    """Every `step`th training document. A class's keywords are the five that most mark it there."""
    labels, split = metadata["label"].to_numpy(str), metadata["split"].to_numpy()
    train, test = np.flatnonzero(split == "train")[::step], np.flatnonzero(split == "test")
    names = np.unique(labels[train])
    members = labels[train] == names[:, None]
    present = members @ (counts[train] > 0).astype(float)
    rates, overall = present / members.sum(1, keepdims=True), present.sum(0) / len(train)
    best = np.argsort(-rates * np.log((rates + 1e-9) / (overall + 1e-9)), axis=1)[:, :5]
    keywords = dict(zip(names.tolist(), np.array(vocabulary)[best].tolist(), strict=True))
    key = counts[test], labels[test, None] == names
    return Data(counts[train], vocabulary, key=key, settings={"keywords": keywords})


def tweets(root: Path, smoke: bool) -> Data:
    data = _load(root / "trec_tweets", smoke)
    return replace(data, metadata=None, key=data.metadata["label"])


def irish(root: Path, smoke: bool) -> Data:
    data = _load(root / "irish_budget_2010", smoke)
    saved = pd.read_csv(root / "irish_budget_2010" / "reference" / "wordfish_docs.csv")
    return replace(data, metadata=data.metadata[["doc_id"]], key=saved.sort_values("doc_id"))


def senate(root: Path, smoke: bool) -> Data:
    data = _load(root / "senate_speeches_114", smoke)
    votes = pd.read_csv(root / "senate_speeches_114" / "reference" / "ideal_points.csv")
    votes = votes.set_index("author").loc[sorted(set(data.metadata["author"]))]
    return replace(data, metadata=data.metadata[["author"]], key=votes)


def senate_debates(root: Path, smoke: bool) -> Data:
    """The corpus names no debates, so clusters of speeches stand in, joined by author in each."""
    data = senate(root, smoke)
    columns = np.sort(np.argsort(-data.counts.getnnz(0), kind="stable")[:DEBATE_WORDS])
    counts = data.counts[:, columns]
    points = _leading_axes(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
    table = data.metadata.assign(debate=KMeans(NUM_DEBATES, random_state=0).fit_predict(points))
    turns = table.groupby(["author", "debate"])
    members = sparse.csr_matrix((np.ones(len(table), int), (turns.ngroup(), range(len(table)))))
    counts, metadata = members @ counts, turns.size().index.to_frame(index=False)
    kept = counts.getnnz(1) > 0
    return Data(counts[kept], [data.vocabulary[j] for j in columns], metadata[kept], key=data.key)


def addresses(root: Path, smoke: bool) -> Data:
    texts = pd.read_csv(root / "sotu" / "docs.csv.gz").query("year >= 1990")["text"]
    texts, min_df = (texts.str[:2000] if smoke else texts), 5
    corpus = topica.Corpus.from_texts(texts, min_df=min_df)
    counts = sparse.csr_matrix(corpus.counts, dtype=np.int32)
    return Data(counts, corpus.vocabulary, texts.to_frame(), {"min_df": np.array(min_df)})


def news(root: Path, smoke: bool) -> Data:
    folder = root / "ecnews_en_zh" / "en"
    data = _load(folder, smoke)
    rows = pd.Index(harness.load(folder)[1]).get_indexer(data.vocabulary)
    vectors = np.load(folder / "word2vec.npz")["vectors"][rows]
    return replace(data, metadata=None, arrays={"vectors": vectors})


def bilingual_news(root: Path, smoke: bool) -> Data:
    a, b = (_load(root / "ecnews_en_zh" / language, smoke) for language in ("en", "zh"))
    pairs = pd.read_csv(root / "ecnews_en_zh" / "dictionary.csv", keep_default_na=False)
    arrays = {"first": np.array(a.counts.shape), "dictionary": pairs.to_numpy(str)}
    counts = sparse.csr_matrix(sparse.block_diag([a.counts, b.counts]))
    return Data(counts, a.vocabulary + b.vocabulary, None, arrays, (a, b))


def coherent(data: Data, fit: Arrays) -> Record:
    topics = topica.Topics(fit["topic_word"], data.vocabulary)
    scores = harness.score(fit["topic_word"], data.vocabulary, data.counts, None)
    return scores | {"diversity": float(topica.diversity(topics))}


def predictive(data: Data, fit: Arrays) -> Record:
    return harness.score(fit["topic_word"], data.vocabulary, data.counts, data.key.counts)


def counted(data: Data, fit: Arrays) -> Record:
    return predictive(data, fit) | {"topics": len(fit["topic_word"])}


def explained(data: Data, fit: Arrays) -> Record:
    """For signed topics: the share of the held-out counts' sum of squares within their span."""
    basis, counts = np.linalg.qr(fit["topic_word"].T.astype(float))[0], data.key.counts
    return {"explained": float(np.square(counts @ basis).sum() / counts.power(2).sum())}


def by_slice(data: Data, fit: Arrays) -> Record:
    """NPMI of the time-averaged topics, and perplexity under each held-out document's own slice."""
    logs, tokens = [], []
    for span, topic_word in enumerate(fit["by_time"]):
        rows = (data.key.metadata["span"] == span).to_numpy()
        corpus = topica.Corpus.from_matrix(data.key.counts[rows], data.vocabulary)
        logs.append(np.log(topica.perplexity((topic_word, data.vocabulary), corpus)))
        tokens.append(halves(corpus, seed=0)[1].sum())
    scores = harness.score(fit["by_time"].mean(0), data.vocabulary, data.counts, None)
    return scores | {"perplexity": float(np.exp(np.average(logs, weights=tokens)))}


def clustered(data: Data, fit: Arrays) -> Record:
    return {
        "nmi": normalized_mutual_info_score(data.key, fit["doc_cluster"]),
        "ari": adjusted_rand_score(data.key, fit["doc_cluster"]),
        "topics": len(set(fit["doc_cluster"])),
    }


def classified(data: Data, fit: Arrays) -> Record:
    """How often a test document's leading topic is its class. Its shares come from 30 EM steps."""
    (counts, classes), topics = data.key, fit["topic_word"] + 1e-12
    rows, shares = counts.tocoo().row, np.ones((counts.shape[0], len(topics)))
    for _ in range(30):
        rates = np.einsum("nk,nk->n", shares[rows], topics.T[counts.indices])
        ratios = sparse.csr_matrix(
            (counts.data / rates, counts.indices, counts.indptr), counts.shape
        )
        shares = shares * (ratios @ topics.T) + 0.01
    leading = shares[:, : classes.shape[1]].argmax(1)
    return coherent(data, fit) | {"accuracy": float(classes[range(len(leading)), leading].mean())}


def against_quanteda(data: Data, fit: Arrays) -> Record:
    return {
        "r": float(abs(np.corrcoef(fit["positions"], data.key["theta"])[0, 1])),
        "se_gap": float(np.abs(fit["se"] / data.key["se"] - 1).max()),
    }


def against_votes(data: Data, fit: Arrays) -> Record:
    """The overall correlation sets the sign, so one within a party can be negative."""
    votes, party = data.key["nominate_dim1"].to_numpy(), data.key["party"].to_numpy()
    groups = {"r": slice(None), "r_democrats": party == "D", "r_republicans": party == "R"}
    r = {k: np.corrcoef(fit["positions"][rows], votes[rows])[0, 1] for k, rows in groups.items()}
    return {name: float(value * np.sign(r["r"])) for name, value in r.items()}


def transfer(data: Data, fit: Arrays) -> Record:
    """Accuracy on the test documents, of logistic regressions fitted to the training ones."""
    docs, words = data.arrays["first"]
    shares = np.split(fit["doc_topic"], [docs])

    def part(side: int, split: str) -> tuple[np.ndarray, np.ndarray]:
        metadata = data.key[side].metadata
        rows = (metadata["split"] == split).to_numpy()
        return shares[side][rows], metadata["label"].to_numpy()[rows]

    models = [LogisticRegression(C=100, max_iter=500).fit(*part(side, "train")) for side in (0, 1)]
    scores = np.array([[m.score(*part(side, "test")) for side in (0, 1)] for m in models])
    english = coherent(data.key[0], {"topic_word": fit["topic_word"][:, :words]})
    return english | {"within": scores.trace() / 2, "en_zh": scores[0, 1], "zh_en": scores[1, 0]}

"""Whether models find planted and real structure. The figures are in docs/models/.

The jobs on real corpora need TOPICA_DATA, as docs/benchmarks.md describes.
"""

import argparse
import itertools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpyro
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import topica
from harness import load
from topica.components import dirichlet_shares, dirichlet_topics

WORDS = 30  # of each planted topic's own
# For each domain, its number of leaves.
SHAPES = ((3, 3, 3), (3, 2), (2, 2, 2, 2), (5, 2, 3), (4, 1, 2))
AGREEMENTS = adjusted_rand_score, normalized_mutual_info_score
SPLITS = "train", "test"


def corpus_of(rng: np.random.Generator, rates: np.ndarray, length: int) -> topica.Corpus:
    counts = rng.multinomial(length, rates / rates.sum(1, keepdims=True))
    return topica.Corpus.from_matrix(counts, [f"w{i}" for i in range(rates.shape[1])])


def own_words(rng: np.random.Generator, size: int) -> np.ndarray:
    """(size, size * WORDS): each topic has its own words, of uneven frequency."""
    return np.kron(np.eye(size), np.ones(WORDS)) * rng.dirichlet([2] * WORDS, size).ravel()


def flat(num_topics: int, common: float, seed: int) -> topica.Corpus:
    """800 documents of 100 tokens, whose topics give `common` of their mass to shared words."""
    rng = np.random.default_rng([seed, num_topics])
    topics = own_words(rng, num_topics + 1)
    shares = rng.dirichlet(np.full(num_topics, 1 / num_topics), 800)
    return corpus_of(rng, shares @ ((1 - common) * topics[1:] + common * topics[0]), 100)


def tree(shape: Sequence[int], seed: int) -> tuple[topica.Corpus, np.ndarray]:
    """600 documents of 80 tokens on leaves of uneven size, and their (600, 3) paths."""
    rng = np.random.default_rng([seed, *shape])
    domains = 1 + np.repeat(np.arange(len(shape)), shape)
    paths = np.column_stack([0 * domains, domains, 1 + len(shape) + np.arange(len(domains))])
    paths = rng.choice(paths, 600, p=rng.dirichlet([8] * len(paths)))
    along = own_words(rng, 1 + len(shape) + len(domains))[paths]
    return corpus_of(rng, np.einsum("dl,dlv->dv", rng.dirichlet([4] * 3, 600), along), 80), paths


def hdp(seeds: Sequence[int]) -> pd.DataFrame:
    rows = []
    for size, common, concentration in itertools.product((4, 6, 10, 20), (0, 1 / 3), (0.1, 1, 10)):
        fits = (
            topica.HDP(40, concentration=concentration, seed=seed).fit(flat(size, common, seed))
            for seed in seeds
        )
        found = [fit.num_topics for fit in fits]
        passed = all(abs(k - size) <= 1 for k in found)
        rows.append((size, round(common, 2), concentration, found, passed))
    return pd.DataFrame(rows, columns=["planted", "common", "concentration", "found", "passed"])


def hlda(seeds: Sequence[int]) -> pd.DataFrame:
    rows = []
    for shape, seed in itertools.product(SHAPES, seeds):
        corpus, paths = tree(shape, seed)
        fit = topica.HLDA(seed=seed).fit(corpus)
        ari = [adjusted_rand_score(paths[:, level], fit.doc_paths[:, level]) for level in (1, 2)]
        # Of the tokens of each domain's own words, the share that inner nodes explain. With one
        # leaf, a domain's words cannot be told from the leaf's.
        tokens = fit.doc_topic.sum(0)[:, None] * fit.topic_word
        shared = np.isin(
            np.arange(corpus.num_words) // WORDS, 1 + np.flatnonzero(np.array(shape) > 1)
        )
        inner = tokens[fit.tree["level"] == 1][:, shared].sum() / tokens[:, shared].sum()
        planted = 1 + len(shape) + sum(shape)
        passed = min(*ari, inner) >= 0.9 and fit.num_topics <= 1.25 * planted
        rows.append((shape, seed, planted, fit.num_topics, *ari, inner, passed))
    columns = ["leaves", "seed", "planted", "found", "ARI 1", "ARI 2", "inner", "passed"]
    return pd.DataFrame(rows, columns=columns)


def folder(name: str) -> Path:
    return Path(os.environ["TOPICA_DATA"]) / name


def real(name: str) -> topica.Corpus:
    counts, vocabulary, metadata = load(folder(name))
    return topica.Corpus.from_matrix(counts, vocabulary, metadata=metadata)


def lda_with_moves(docs: Any, num_topics: int) -> None:
    topics = dirichlet_topics(docs, num_topics, None, moves=True)
    shares = dirichlet_shares(docs, num_topics, None)
    with docs.plate():
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)


def held_out(seeds: Sequence[int], model: Any) -> pd.DataFrame:
    """`model(seed)` and LDA with as many topics, on poliblog5k less 500 documents."""
    corpus, rows = real("poliblog5k"), []
    test = np.isin(range(len(corpus)), np.random.default_rng(0).permutation(len(corpus))[:500])
    train = corpus.subset(~test)
    for seed in seeds:
        first = model(seed).fit(train)
        for fit in (first, topica.LDA(first.num_topics, seed=seed).fit(train)):
            scores = topica.perplexity(fit, corpus.subset(test)), topica.coherence(fit, train)
            own = fit.num_topics, len(fit.history), fit.history["objective"].iloc[-1]
            rows.append((type(fit.model).__name__, seed, *own, *map(np.mean, scores)))
    columns = ["model", "seed", "topics", "passes", "ELBO", "perplexity", "NPMI"]
    return pd.DataFrame(rows, columns=columns)


def hdp_poliblog(seeds: Sequence[int]) -> pd.DataFrame:
    return held_out(seeds, lambda seed: topica.HDP(seed=seed))


def lda_moves(seeds: Sequence[int]) -> pd.DataFrame:
    return held_out(seeds, lambda seed: topica.Model(lda_with_moves, 20, seed=seed))


def hlda_newsgroups(seeds: Sequence[int]) -> pd.DataFrame:
    """On the test split: level 1 against a group's first name, and the leaves against the group."""
    corpus, rows = real("20newsgroups"), []
    corpus = corpus.subset((corpus.metadata["split"] == "test").to_numpy())
    groups = corpus.metadata["label"].to_numpy(str)
    names = {1: np.char.partition(groups, ".")[:, 0], 2: groups}
    for seed in seeds:
        fit = topica.HLDA(seed=seed).fit(corpus)
        paths, table = fit.doc_paths, fit.tree
        under = [pd.Series(groups[(paths == node).any(1)]) for node in table.index]
        table["groups"] = [x.value_counts(normalize=True)[:2].round(2).to_dict() for x in under]
        print(table.assign(words=[" ".join(x) for x in fit.top_words(5)]).to_string())
        for level, truth in names.items():
            scores = (f(truth, paths[:, level]) for f in AGREEMENTS)
            rows.append((seed, level, (table["level"] == level).sum(), *scores))
    return pd.DataFrame(rows, columns=["seed", "level", "nodes", "ARI", "NMI"])


def dtm_sotu(seeds: Sequence[int]) -> pd.DataFrame:
    """Each topic's leading words in four decades, from passages of 200 kept tokens."""
    (path,) = folder("sotu").glob("docs.csv*")
    corpus = topica.Corpus.from_dataframe(pd.read_csv(path), text="text", max_features=3000)
    passages, rows = corpus.passages(tokens=200), []
    for seed in seeds:
        fit = topica.DTM(10, time="year", period=10, seed=seed).fit(passages)
        leading = np.array(fit.vocabulary)[np.argsort(-fit.topic_word_by_time)[..., :6]]
        for topic, decade in itertools.product(range(10), (1810, 1880, 1940, 2000)):
            rows.append((seed, topic, decade, " ".join(leading[fit.times.get_loc(decade), topic])))
    return pd.DataFrame(rows, columns=["seed", "topic", "decade", "words"])


def infoctm_news(seeds: Sequence[int]) -> pd.DataFrame:
    """On ecnews_en_zh: accuracy within a language and across, by what links them."""
    sides = {name: real(f"ecnews_en_zh/{name}") for name in ("en", "zh")}
    pairs = pd.read_csv(folder("ecnews_en_zh") / "dictionary.csv", keep_default_na=False)
    links = {"start and term": ({}, {}), "start": ({"alignment": 0}, {})}
    links["start, by SVI"] = {"alignment": 0}, {"method": "svi"}
    links["term"] = {}, {"init": "random"}
    rows = []
    for seed, (link, (settings, options)) in itertools.product(seeds, links.items()):
        model = topica.InfoCTM(20, dictionary=pairs, seed=seed, **settings)
        fit = model.fit(sides, **options)
        train, test = ([_labelled(fit[n], x, s) for n, x in sides.items()] for s in SPLITS)
        models = [LogisticRegression(C=100, max_iter=500).fit(*part) for part in train]
        (en, en_to_zh), (zh_to_en, zh) = ([m.score(*part) for part in test] for m in models)
        rows.append((seed, link, len(fit.history), (en + zh) / 2, en_to_zh, zh_to_en))
        print(*rows[-1], flush=True)
    return pd.DataFrame(rows, columns=["seed", "link", "passes", "within", "en to zh", "zh to en"])


def _labelled(fit: Any, corpus: topica.Corpus, split: str) -> tuple[np.ndarray, np.ndarray]:
    rows = (corpus.metadata["split"] == split).to_numpy()
    return fit.doc_topic[rows], corpus.metadata["label"].to_numpy()[rows]


def tbip_senate(seeds: Sequence[int]) -> pd.DataFrame:
    """Two dimensions against DW-NOMINATE's first: each one's r, and their multiple correlation."""
    corpus, rows = real("senate_speeches_114"), []
    corpus.metadata = corpus.metadata[["author"]]
    key = pd.read_csv(folder("senate_speeches_114") / "reference" / "ideal_points.csv")
    votes, party = (key.set_index("author")[name] for name in ("nominate_dim1", "party"))
    for seed in seeds:
        fit = topica.TBIP(50, author="author", dimensions=2, seed=seed).fit(corpus)
        axes = fit.positions.pivot(columns="dimension", values="estimate")
        multiple = np.linalg.norm(axes.corrwith(votes))  # since the axes are uncorrelated
        for j, x in axes.items():
            r = np.array([x.corr(votes), x.corr(votes[party == "D"]), x.corr(votes[party == "R"])])
            rows.append((seed, len(fit.history), multiple, j, *r * np.sign(r[0])))
            print(*rows[-1], "ends:", *x.nsmallest(4).index, "|", *x.nlargest(4).index, flush=True)
    columns = ["seed", "passes", "multiple r", "dimension", "r", "Democrats", "Republicans"]
    return pd.DataFrame(rows, columns=columns)


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (
        hdp,
        hdp_poliblog,
        hlda,
        hlda_newsgroups,
        lda_moves,
        dtm_sotu,
        infoctm_news,
        tbip_senate,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    args = parser.parse_args()
    if args.job not in ("hdp", "hlda") and "TOPICA_DATA" not in os.environ:
        parser.error(f"{args.job} needs the real corpora: set TOPICA_DATA")
    warnings.simplefilter("ignore")
    table = JOBS[args.job](args.seeds)
    print(table.round(3).to_string(index=False))
    return int("passed" in table and not table["passed"].all())

"""Limits on words, `trim`, and repeated documents."""

import warnings

import numpy as np
import pandas as pd
import pytest

from topica import Corpus, DiskCorpus

pytestmark = pytest.mark.filterwarnings("ignore:Left out|Removed|Pruning with")


@pytest.fixture(scope="module")
def speeches():
    """Long texts, each of which has "war" in one sentence of its ten."""
    rng = np.random.default_rng(0)
    words = np.array([f"w{i}x" for i in range(20_000)])
    weights = (np.arange(len(words)) + 10.0) ** -1.3
    sentences = rng.choice(words, (130, 10, 12), p=weights / weights.sum())
    return ["War " + ". ".join(map(" ".join, speech)) for speech in sentences]


def test_the_defaults_have_no_cliff(speeches):
    sizes = range(10, 103)
    kept = np.array([Corpus.from_texts(speeches[:n]).counts.sum() / (121 * n) for n in sizes])
    assert kept[0] - kept[-1] > 0.3 and np.abs(np.diff(kept)).max() < 0.06
    assert abs(kept[sizes.index(99)] - kept[sizes.index(100)]) < 0.02


def test_default_limits_count_passages(speeches):
    corpus = Corpus.from_texts(speeches)
    assert "war" not in corpus.vocabulary and "war" in corpus.passages().vocabulary
    few = corpus.subset(slice(20)).passages()
    assert "war" in few.vocabulary and few.counts.sum(0).min() >= 2


def test_given_limits_hold(speeches):
    assert "war" not in Corpus.from_texts(speeches, max_df=0.9).passages().vocabulary
    assert "war" not in Corpus.from_texts(speeches).trim().passages().vocabulary
    passages = Corpus.from_texts(speeches).passages(min_df=20, max_df=0.2)
    used = (passages.counts > 0).sum(0)
    assert used.min() >= 20 and used.max() <= 260 and "war" in passages.vocabulary
    row = passages.metadata.index[-1]
    assert passages.texts[row] in speeches[passages.metadata["passage_of"][row]]


@pytest.mark.parametrize("seed", range(10))
def test_trim_agrees_with_counting_by_hand(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.exponential(0.4, 15), (30, 15)) + np.eye(30, 15, dtype=int)
    words, limit = np.array([f"w{i}" for i in range(15)]), int(rng.integers(1, 5))
    part = Corpus.from_matrix(counts, words, {"row": range(30)}).subset(slice(10))
    trimmed = part.trim(min_df=limit, max_df=0.7)
    used = (counts[:10] > 0).sum(0)
    keep = (used >= limit) & (used <= 7)
    assert trimmed.vocabulary == words[keep].tolist() and part.num_words == 15
    np.testing.assert_array_equal(
        trimmed.counts.toarray(), counts[trimmed.metadata["row"]][:, keep]
    )
    assert (
        not counts[trimmed.dropped.index][:, keep].any()
        and len(trimmed) + len(trimmed.dropped) == 10
    )


def test_trim_alone_removes_unused_words():
    part = Corpus.from_texts(["oak elm", "cod"]).subset([0])
    assert part.vocabulary == ["cod", "elm", "oak"] and part.trim().vocabulary == ["elm", "oak"]
    assert part.trim().texts.tolist() == ["oak elm"]


def test_repeated_texts_are_reported_and_dropped(tmp_path):
    frame = pd.DataFrame({"id": list("abcde"), "x": range(5)})
    frame["text"] = ["[Withheld]", "oak elm", "[Withheld] ", "elm oak", "[Withheld]"]
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match=r"2 of 5 texts repeat.*Withheld.*3 times"):
        corpus = Corpus.from_file(path, id="id")
    with pytest.warns(UserWarning, match="2 of 5 texts repeat.*document 'a'"):
        stored = DiskCorpus.build(path, tmp_path / "corpus", id="id")
    for each in corpus, stored:
        assert each.duplicates["duplicate_of"].to_dict() == {"c": "a", "e": "a"}
        distinct = each.deduplicate()
        assert distinct.metadata["x"].to_dict() == {"a": 0, "b": 1, "d": 3}
        assert distinct.counts.sum(1).tolist() == [1, 2, 2]
        assert list(distinct.dropped.index) == ["c", "e"]


def test_without_texts_tokens_or_counts_are_compared():
    tokens = Corpus.from_tokens([["a", "b"], ["b", "a"], ["a", "b"]])
    assert tokens.duplicates["duplicate_of"].to_dict() == {2: 0} and tokens.texts is None
    counts = Corpus.from_matrix(tokens.counts, tokens.vocabulary)
    assert counts.duplicates["duplicate_of"].to_dict() == {1: 0, 2: 0}


def test_a_chance_repeat_raises_no_warning():
    with warnings.catch_warnings(action="error"):
        corpus = Corpus.from_texts([f"oak w{i}x" for i in [*range(90), 0]])
    assert len(corpus.duplicates) == 1

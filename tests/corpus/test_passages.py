import numpy as np
import pandas as pd
import pytest

from topica import Corpus
from topica.corpus.passages import pooled


@pytest.fixture(scope="module")
def corpus():
    texts = ["Oak elm. It is the. Ash fir oak! Elm?", "Cod eel ray."]
    return Corpus.from_dataframe(pd.DataFrame({"text": texts, "x": [1, 2]}, ["a", "b"]), min_df=1)


def test_sentences_keep_their_parent_and_their_place(corpus):
    passages = corpus.passages()
    assert passages.counts.sum(1).tolist() == [2, 3, 1, 3]
    assert passages.metadata["passage_of"].tolist() == list("aaab")
    assert passages.metadata["x"].tolist() == [1, 1, 1, 2]
    np.testing.assert_allclose(passages.metadata["passage_position"], [1 / 6, 7 / 12, 11 / 12, 0.5])
    texts = ["Oak elm.", "It is the. Ash fir oak!", "Elm?", "Cod eel ray."]
    assert passages.texts.tolist() == texts


@pytest.mark.parametrize(
    ("size", "lengths"),
    [({"sentences": 2}, [5, 1, 3]), ({"tokens": 4}, [4, 2, 3]), ({"tokens": 10**20}, [6, 3])],
)
def test_no_token_is_lost(corpus, size, lengths):
    passages = corpus.passages(**size)
    assert passages.counts.sum(1).tolist() == lengths
    np.testing.assert_array_equal(passages.counts.sum(0), corpus.counts.sum(0))


def test_pooling_weighs_passages_by_their_tokens():
    found = pooled(np.eye(3), np.array([0, 0, 1]), np.array([1, 3, 0]))
    np.testing.assert_allclose(found, [[0.25, 0.75, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("size", "message"),
    [({}, "sentences end"), ({"tokens": 0}, "1 or more"), ({"tokens": 2, "sentences": 1}, "both")],
)
def test_bad_sizes_are_refused(toy, size, message):
    with pytest.raises(ValueError, match=message):
        toy.passages(**size)

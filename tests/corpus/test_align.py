import numpy as np
import pandas as pd
import pytest

from topica import Corpus
from topica.corpus.align import align
from topica.corpus.text.recipe import Recipe

WORDS = ["ash", "elm", "oak"]


def test_columns_are_matched_by_name():
    new = Corpus.from_matrix([[1, 2, 9], [0, 0, 1]], ["oak", "ash", "yew"], {"x": [5, 6]})
    with pytest.warns(UserWarning, match="77%.*'yew'"), pytest.warns(UserWarning, match="ids 1"):
        aligned = align(new, WORDS, None)
    assert aligned.vocabulary == WORDS and aligned.metadata.x.tolist() == [5, 6]
    assert aligned.counts.toarray().tolist() == [[2, 0, 1], [0, 0, 0]]
    assert new.counts.toarray().tolist() == [[1, 2, 9], [0, 0, 1]]


def test_every_text_keeps_its_row():
    texts = pd.Series(["The Oaks and elms", None, np.nan, "", "ash"], index=list("abcde"))
    with pytest.warns(UserWarning, match="ids 'b', 'c', 'd'"):
        aligned = align(texts, WORDS, Recipe.build(stem=True))
    assert aligned.counts.toarray().tolist() == [[0, 1, 1], *[[0, 0, 0]] * 3, [1, 0, 0]]
    assert list(aligned.metadata.index) == list("abcde")


@pytest.mark.parametrize("new", [["oak oak elm Oak"], [["oak", "oak", "elm", "Oak"]]])
def test_without_a_recipe_words_are_taken_as_given(new):
    assert align(new, WORDS, None).counts.toarray().tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("new", "message"),
    [("oak", r"transform\(\[text\]\)"), (np.ones((2, 3)), "from_matrix"), ([], "no documents")],
)
def test_bad_input(new, message):
    with pytest.raises((TypeError, ValueError), match=message):
        align(new, WORDS, None)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(10))
def test_any_vocabulary_matches_counting_by_hand(seed):
    rng = np.random.default_rng(seed)
    documents = [rng.choice(list("abcdefgh"), rng.integers(0, 9)).tolist() for _ in range(12)]
    vocabulary = rng.permutation(list("cdefghij"))[:5].tolist()
    aligned = align(documents, vocabulary, None)
    expected = [[tokens.count(word) for word in vocabulary] for tokens in documents]
    assert aligned.counts.toarray().tolist() == expected and aligned.counts.has_canonical_format
    assert aligned._order.count(5).toarray().tolist() == expected

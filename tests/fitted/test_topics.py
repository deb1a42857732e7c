import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from topica.fitted.topics import Topics, as_topics

WORDS = ["oak", "elm", "cod", "eel"]


@pytest.fixture
def four():
    rng = np.random.default_rng(0)
    return Topics(np.eye(4) + 0.1, WORDS, rng.dirichlet(np.ones(4), 6), doc_ids=list("uvwxyz"))


def test_rows_are_normalised_copies_that_cannot_be_changed():
    weights = np.array([[3.0, 1, 0, 0], [0, 0, 1, 1]])
    topics = Topics(weights, np.array(WORDS), [[2, 6]])
    weights[0, 0] = 99
    np.testing.assert_allclose(topics.topic_word, [[0.75, 0.25, 0, 0], [0, 0, 0.5, 0.5]])
    np.testing.assert_allclose(topics.doc_topic, [[0.25, 0.75]])
    assert topics.top_words(2) == [["oak", "elm"], ["cod", "eel"]]
    with pytest.raises(ValueError, match="read-only"):
        topics.topic_word[0, 0] = 1


def test_wrapping_again_changes_no_bit():
    once = Topics(np.random.default_rng(1).random((50, 4)), WORDS)
    np.testing.assert_array_equal(Topics(once.topic_word, WORDS).topic_word, once.topic_word)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"topic_word": [[1, -1, 1, 1]]}, "signed=True"),
        ({"topic_word": [[1, np.nan, 1, 1]]}, "NaN"),
        ({"topic_word": [[0, 0, 0, 0]]}, "all zero"),
        ({"topic_word": [1, 1, 1, 1]}, "2-D"),
        ({"vocabulary": WORDS[:3]}, "3 entries"),
        ({"vocabulary": ["oak"] * 4}, "repeats"),
        ({"vocabulary": "abcd"}, "list of str"),
        ({"vocabulary": dict.fromkeys(WORDS)}, "in order"),
        ({"doc_topic": [[1, 1]]}, "one column a topic"),
        ({"doc_ids": [1]}, "give doc_topic"),
        ({"doc_topic": [[1], [1]], "doc_ids": [7, 7]}, "repeat"),
        ({"doc_topic": [[1]], "doc_ids": [7], "metadata": pd.DataFrame({"x": [1]})}, "indexed by"),
        ({"word_counts": [1, 2]}, "word_counts"),
        ({"topic_names": ["a", "b"]}, "1 topics"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Topics(**{"topic_word": [[1, 1, 1, 1]], "vocabulary": WORDS} | change)


def test_a_subset_keeps_its_numbers_in_every_table(four):
    four.topic_names = ["a", "b", "c", "d"]
    pd.testing.assert_frame_equal(four.topic_table([3, 1]), four.topic_table().loc[[3, 1]])
    assert four.topic_table(["d", 1]).index.tolist() == [3, 1]
    pd.testing.assert_frame_equal(four.doc_table([3, 1]), four.doc_table()[["d", "b"]])
    best = four.top_documents(3, 2)
    assert best["share"].to_dict() == four.doc_table()["d"].nlargest(2).to_dict()


@pytest.mark.parametrize("topic", [-1, 4, "trees", 1.0, True])
def test_unknown_topics_are_refused(four, topic):
    with pytest.raises((ValueError, TypeError), match="topic"):
        four.top_documents(topic)


def test_dead_and_duplicate_topics_are_flagged():
    topic_word = [[9, 8, 0, 0], [0, 0, 1, 1], [8, 9, 0, 0], [1, 0, 0, 1]]
    topics = Topics(topic_word, WORDS, [[0.1, 0.3, 0.6, 0.001], [0.2, 0.7, 0.1, 0.001]])
    table = topics.topic_table()
    assert table["dead"].tolist() == [False, False, False, True]
    assert table["duplicate_of"].dropna().to_dict() == {0: 2}
    assert "[duplicate of 2]" in topics.summary()
    assert "[dead]" in topics.summary()


def test_without_documents_nothing_is_claimed_about_them():
    topics = as_topics((np.eye(4), WORDS))
    assert topics.topic_table()[["prevalence", "dead"]].isna().all(axis=None)
    with pytest.raises(ValueError, match="doc_topic"):
        topics.doc_table()


def test_signed_topics_stay_as_given():
    topics = Topics([[2, -1, 0, 0]], WORDS, [[-3.0]], signed=True)
    assert topics.topic_word.tolist() == [[2, -1, 0, 0]]
    with pytest.raises(ValueError, match="signed"):
        topics.top_words(by="frex")


def test_summary_prints_no_control_characters():
    text = Topics([[2, 1]], ["a\x1b[2J", "b\nc"]).summary()
    assert "\x1b" not in text
    assert len(text.splitlines()) == 2


@pytest.mark.parametrize("by", ["frex", "lift", "score"])
def test_words_the_corpus_never_used_come_last(by):
    topics = Topics([[5, 3, 1, 1], [1, 3, 5, 0.1]], WORDS, word_counts=[60, 60, 60, 0])
    assert [words[-1] for words in topics.top_words(4, by)] == ["eel", "eel"]


@pytest.mark.parametrize("by", ["prob", "frex", "lift", "score"])
def test_word_rankings_reproduce_r_stm(data_dir, by):
    folder = data_dir / "poliblog5k"
    topics = Topics(
        np.load(folder / "reference" / "stm_k20.npz")["topic_word"],
        (folder / "vocab.txt").read_text(encoding="utf-8").split(),
        word_counts=sparse.load_npz(folder / "counts.npz").sum(0),
    )
    expected = pd.read_csv(folder / "reference" / "stm_k20_topics.csv")[by].tolist()
    assert [" ".join(words) for words in topics.top_words(10, by)] == expected

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from topica import Corpus

pytestmark = pytest.mark.filterwarnings(
    "ignore:Left out", "ignore:Pruning with", "ignore:.* repeat"
)


def test_emptied_documents_do_not_shift_metadata():
    frame = pd.DataFrame(
        {"body": ["oak elm", "the of", None, "cod eel"], "x": [1, 2, 3, 4]}, index=[7, 3, 9, 1]
    )
    before = frame.copy()
    with pytest.warns(UserWarning, match="2 of 4 documents.*ids 3, 9"):
        corpus = Corpus.from_dataframe(frame, text="body", stopwords=["the", "of"])
    assert corpus.metadata.to_dict() == {"x": {7: 1, 1: 4}}
    assert corpus.vocabulary == ["cod", "eel", "elm", "oak"]
    assert corpus.counts.toarray().tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]
    assert "stop words" in corpus.dropped.reason[3] and corpus.dropped.reason[9] == "missing text"
    assert corpus.texts.to_dict() == {7: "oak elm", 1: "cod eel"}
    assert repr(corpus) == (
        "<Corpus: 2 documents, 4 words, 4 tokens; tokens removed: 2 as stop words; 2 dropped; "
        "metadata: 'x'>"
    )
    pd.testing.assert_frame_equal(frame, before)


def test_polars_frame_with_an_id_column():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"key": ["a", "b"], "text": ["oak", "elm"], "x": [1.5, None]})
    corpus = Corpus.from_dataframe(frame, id="key")
    assert list(corpus.metadata.index) == ["a", "b"] and corpus.metadata.x["a"] == 1.5
    assert len(Corpus.from_texts(frame["text"], frame.drop("text"))) == 2


def test_series_and_metadata_pair_up_only_when_that_is_certain():
    texts = pd.Series(["oak", "elm"], index=["a", "b"])
    assert Corpus.from_texts(texts, {"x": [1, 2]}).metadata.x.to_dict() == {"a": 1, "b": 2}
    with pytest.raises(ValueError, match="pair them by label"):
        Corpus.from_texts(texts, pd.DataFrame({"x": [2, 1]}, index=["b", "a"]))
    with pytest.raises(ValueError, match="pair them by label"):
        Corpus.from_texts(pd.Series(["oak", "elm"], index=[1, 0]), {"x": [1, 2]})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Corpus(["oak"]), "from_texts"),
        (lambda: Corpus.from_texts("oak elm"), r"from_texts\(\[text\]\)"),
        (lambda: Corpus.from_texts([["oak", "elm"]]), "from_tokens"),
        (lambda: Corpus.from_texts(["['oak', 'elm']"]), "literal_eval"),
        (lambda: Corpus.from_texts([b"oak"]), "decode"),
        (lambda: Corpus.from_texts(["oak", 3]), "Document 1 is 3"),
        (lambda: Corpus.from_texts({"oak", "elm"}), "not set"),
        (lambda: Corpus.from_texts(pd.DataFrame({"text": ["oak"]})), "from_dataframe"),
        (lambda: Corpus.from_texts([]), "no documents"),
        (lambda: Corpus.from_texts(["the", None]), "Every document is empty"),
        (lambda: Corpus.from_texts(["oak"], {"x": [1, 2]}), "2 rows for 1"),
        (lambda: Corpus.from_texts(["oak", "elm"], {"k": [5, 5]}, id="k"), "repeat: 5"),
        (lambda: Corpus.from_texts(["oak", "elm"], {"k": [5, None]}, id="k"), "positions 1"),
        (lambda: Corpus.from_texts(["oak", "elm"], min_df=2), "min_df=2"),
        (lambda: Corpus.from_texts(["oak"], max_df=2.5), "max_df must"),
        (lambda: Corpus.from_texts(["oak"], max_features=0), "max_features"),
        (lambda: Corpus.from_dataframe({"a": ["oak"]}, text="b"), "columns are 'a'"),
        (lambda: Corpus.from_tokens("oak elm"), r"text.split\(\)"),
        (lambda: Corpus.from_tokens(["oak elm", "cod"]), r"text.split\(\)"),
        (lambda: Corpus.from_tokens(["['oak', 'elm']"]), "literal_eval"),
        (lambda: Corpus.from_tokens([["oak", None]]), "document 0 has None"),
        (lambda: Corpus.from_tokens([[(0, 2)]]), "from_matrix"),
        (lambda: Corpus.from_matrix([[-1, 2]], ["a", "b"]), "row 0 has -1 for 'a'"),
        (lambda: Corpus.from_matrix([[1, np.nan]], ["a", "b"]), "nan for 'b'"),
        (lambda: Corpus.from_matrix([[1, np.inf]], ["a", "b"]), "inf for 'b'"),
        (lambda: Corpus.from_matrix([[1], [2]], ["a", "b"]), "counts.T"),
        (lambda: Corpus.from_matrix([1, 2], ["a", "b"]), "documents x words"),
        (lambda: Corpus.from_matrix([[1, 2]], ["a", "a"]), "repeats 'a'"),
        (lambda: Corpus.from_matrix([[1, 2]], "ab"), "one string"),
        (lambda: Corpus.from_matrix([[1, 2]], ["a", np.nan]), "keep_default_na"),
        (lambda: Corpus.from_matrix([[1, 2]], {"b": 1, "a": 0}), "column order"),
        (lambda: Corpus.from_matrix(pd.DataFrame({"b": [1], "a": [2]}), ["a", "b"]), "order"),
        (lambda: Corpus.from_matrix(sparse.csr_array(([1], [3], [0, 1]), (1, 1)), ["a"]), "valid"),
    ],
)
def test_bad_input_names_its_fix(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_tokens_and_columns_are_taken_as_given():
    assert Corpus.from_tokens([["The", "the", "42", "a b"]]).vocabulary == [
        "42",
        "The",
        "a b",
        "the",
    ]
    assert Corpus.from_tokens([["The", "the"]], stopwords=["the"]).vocabulary == ["The"]
    corpus = Corpus.from_matrix([[2.0, 0.0], [0, 0]], np.array(["oak", "ash"]))
    assert corpus.vocabulary == ["oak", "ash"] and type(corpus.vocabulary[0]) is str
    assert corpus.counts.dtype == np.int32 and list(corpus.dropped.index) == [1]
    weights = [[0.3, 1.7], [0.9, 0.0]]
    assert Corpus.from_matrix(weights, ["a", "b"]).counts.toarray().tolist() == weights


@pytest.mark.parametrize("layout", ["csr", "coo", "csc", "lil", "dok", "dia", "bsr"])
def test_every_sparse_format_gives_the_same_counts(layout):
    dense = [[1, 0, 2], [0, 3, 0]]
    corpus = Corpus.from_matrix(sparse.coo_matrix(dense).asformat(layout), list("abc"))
    assert corpus.counts.toarray().tolist() == dense


def test_matrix_is_made_canonical_without_touching_the_input():
    given = sparse.csr_array((np.array([200, 0, 200, 1], np.uint8), [2, 1, 2, 0], [0, 4]), (1, 3))
    counts = Corpus.from_matrix(given, list("abc")).counts
    assert (counts.indices.tolist(), counts.data.tolist()) == ([0, 2], [1, 400])
    assert (given.indices.tolist(), given.data.tolist()) == ([2, 1, 2, 0], [200, 0, 200, 1])
    again = Corpus.from_matrix(counts, list("abc")).counts
    assert not np.shares_memory(again.data, counts.data)
    assert not np.shares_memory(again.indices, counts.indices)


def test_a_huge_sparse_matrix_stays_sparse():
    size = 70_000
    words = [f"w{i}" for i in range(size)]
    tracemalloc.start()
    corpus = Corpus.from_matrix(sparse.eye_array(size), words, max_features=size - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corpus.counts.nnz == size - 1 and peak < 50e6


def test_rare_words_are_pruned_by_default_only_in_large_text_corpora():
    texts = ["oak elm"] * 99 + ["yew"]
    assert "yew" in Corpus.from_texts(texts[1:]).vocabulary
    assert "yew" in Corpus.from_tokens([text.split() for text in texts]).vocabulary
    assert Corpus.from_texts(texts).dropped.reason.to_dict() == {99: "all its words were pruned"}


def test_heavy_pruning_warns():
    with pytest.warns(UserWarning, match="removed 75%"):
        Corpus.from_texts(["oak elm ash fir"], max_features=1)


@pytest.mark.parametrize("seed", range(10))
def test_counts_match_scikit_learn_and_the_token_order(seed):
    text = pytest.importorskip("sklearn.feature_extraction.text")
    rng = np.random.default_rng(seed)
    words = [f"w{i}" for i in range(25)]
    texts = [" ".join(words[i % 25] for i in rng.zipf(1.4, rng.integers(1, 12))) for _ in range(40)]
    limits = {"min_df": int(rng.integers(1, 4)), "max_df": rng.uniform(0.4, 1)}
    corpus = Corpus.from_texts(texts, ngrams=2, **limits)

    peer = text.CountVectorizer(ngram_range=(1, 2), **limits)
    expected = peer.fit_transform(texts).toarray()
    columns = [peer.vocabulary_[word.replace("_", " ")] for word in corpus.vocabulary]
    assert len(columns) == expected.shape[1]
    np.testing.assert_array_equal(
        corpus.counts.toarray(), expected[corpus.metadata.index][:, columns]
    )
    assert not expected[corpus.dropped.index].any()

    part = corpus.subset(rng.permutation(len(corpus))[:10])
    assert (part._order.count(part.num_words) != part.counts).nnz == 0
    for ids, raw in zip(
        np.split(part._order.ids, part._order.offsets[1:-1]), part._texts, strict=True
    ):
        kept = [token for token in part._recipe.tokenize(raw) if token in part.vocabulary]
        assert [part.vocabulary[i] for i in ids] == kept


def test_sentence_starts_survive_pruning():
    corpus = Corpus.from_texts(["Yew oak elm. Ash! Elm oak", "Fir oak? Elm"], min_df=2)
    assert corpus._order.offsets.tolist() == [0, 4, 6]
    assert np.flatnonzero(corpus._order.sentence_starts).tolist() == [0, 2, 4, 5]


def test_subset():
    corpus = Corpus.from_texts(["oak", "elm", "ash"], pd.DataFrame({"x": [1, 2, 3]}, [9, 8, 7]))
    part = corpus.subset(corpus.metadata.x > 1)
    assert list(part.metadata.index) == [8, 7] and part.vocabulary == corpus.vocabulary
    assert part.counts.toarray().tolist() == [[0, 1, 0], [1, 0, 0]]
    assert corpus.subset([-1, 0])._texts == ["ash", "oak"]
    shuffled = (corpus.metadata.x > 1)[::-1]
    for bad in [3], [0, 0], [True], [], ["a"], [0.5], 1, shuffled:
        with pytest.raises((TypeError, ValueError)):
            corpus.subset(bad)


def test_fingerprint_depends_on_content_alone():
    corpus = Corpus.from_matrix([[1, 0], [2, 3]], ["é", "b"])
    wide = corpus.counts.astype(float)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    same = Corpus._from_parts(wide, corpus.vocabulary, corpus.metadata)
    assert same._fingerprint() == corpus._fingerprint()
    assert Corpus.from_matrix([[1, 0], [2, 4]], ["é", "b"])._fingerprint() != same._fingerprint()
    assert Corpus.from_matrix([[1, 0], [2, 3]], ["e", "b"])._fingerprint() != same._fingerprint()


def test_counts_and_tokens_need_no_jax_or_text_library():
    script = (
        "import sys; from topica import Corpus, datasets; from topica.corpus.align import align;"
        "Corpus.from_matrix([[1]], ['a']); Corpus.from_tokens([['a']]); align(['a'], ['a'], None);"
        "print({'jax', 'regex', 'snowballstemmer', 'stop_words', 'formulaic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_words_in_nearly_every_document_go_by_default():
    texts = [
        " ".join(["nation"] * (d < 81) + ["war"] * (d < 80) + [f"w{d // 2}x{i}" for i in range(40)])
        for d in range(100)
    ]
    with pytest.warns(UserWarning, match=r"1 words .*\('nation'\).* max_df=1.0"):
        vocabulary = Corpus.from_texts(texts).vocabulary
    assert "war" in vocabulary and "nation" not in vocabulary
    for kept in (
        Corpus.from_texts(texts, max_df=1.0),
        Corpus.from_texts(texts, min_df=1),
        Corpus.from_texts(texts[:20]),
        Corpus.from_texts(["nation oak", "nation elm"] * 50),
    ):
        assert "nation" in kept.vocabulary

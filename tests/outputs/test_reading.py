"""Reading a fit: its documents, its tokens, its labels, and merged topics."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import topica
from topica import Corpus, Topics

pytestmark = pytest.mark.filterwarnings("ignore:.*(repeat an earlier|point est|shrunk|average)")
TEXTS = [
    "Oaks, elms & <3 health care! The cod swam.",
    "The OAKS and elms; health-care. Cod swam...",
    "Elms grow. Oaks grow.",
    "Cod and eels swam.",
]


@pytest.fixture(scope="module")
def small():
    about = pd.DataFrame({"by": list("abcd"), "share": [1, 2, 3, 4]}, list("wxyz"))
    corpus = Corpus.from_texts(TEXTS, about, phrases=["health care"], min_df=1, max_df=1.0)
    fishy = np.isin(corpus.vocabulary, ["cod", "eels", "swam"])
    shares = [[0.7, 0.3], [0.7, 0.3], [0.6, 0.4], [0.1, 0.9]]
    topics = np.array([~fishy, fishy]) + 0.05
    return Topics(topics, corpus.vocabulary, shares, metadata=about), corpus


def test_top_documents_have_text_and_metadata_and_no_repeats(small):
    fit, corpus = small
    assert list(fit.top_documents(0, 2).index) == ["w", "x"]
    for given in corpus, corpus.subset([3, 2, 1, 0]):
        top = fit.top_documents(0, 2, corpus=given)
        assert top.to_dict("index") == {
            "w": {"share": 0.7, "text": TEXTS[0], "by": "a", "share_metadata": 1},
            "y": {"share": 0.6, "text": TEXTS[2], "by": "c", "share_metadata": 3},
        }
    assert len(fit.top_documents(0, corpus=corpus)) == 3
    with pytest.raises(ValueError, match="lacks the fit's documents 'z'"):
        fit.top_documents(0, corpus=corpus.subset(slice(3)))


def test_passages_are_quoted_with_their_parents(small):
    passages = small[1].passages(sentences=1)
    shares = np.c_[np.arange(len(passages)), np.ones(len(passages))]
    fit = Topics(small[0].topic_word, passages.vocabulary, shares)
    top = fit.top_documents(0, 2, corpus=passages)
    assert top[["text", "passage_of"]].values.tolist() == [[TEXTS[3], "z"], ["Oaks grow.", "y"]]


def test_a_corpus_of_counts_is_quoted_by_its_words():
    fit, corpus = (
        Topics([[1, 1]], ["oak", "elm"], [[1]]),
        Corpus.from_matrix([[2, 5]], ["oak", "elm"]),
    )
    assert list(fit.top_documents(0, corpus=corpus)["text"]) == ["elm (5), oak (2)"]
    assert list(fit.word_topics(corpus, 0).index) == ["elm", "oak"]


def test_word_topics_follow_bayes_rule_and_highlight_the_text(small):
    fit, corpus = small
    table = fit.word_topics(corpus, "w")
    assert list(table.index) == ["oaks", "elms", "health_care", "cod", "swam"]
    joint = fit.doc_topic[0] * fit.topic_word[:, fit.vocabulary.index("cod")]
    np.testing.assert_allclose(table.loc["cod", fit.topic_names], joint / joint.sum())

    text = table._repr_html_().partition('<p dir="auto"')[2].partition(">")[2]
    marks = re.findall(r">([^<>]*)<sub>(\d)", text)
    assert marks == [
        ("Oaks", "0"),
        ("elms", "0"),
        ("health care", "0"),
        ("cod", "1"),
        ("swam", "1"),
    ]
    assert html.unescape(re.sub(r"<sub>\d</sub>|</?\w+[^>]*>", "", text)) == TEXTS[0]
    assert "<mark" not in table.head(2)._repr_html_()
    with pytest.raises(ValueError, match="no document 0; its ids start 'w'"):
        fit.word_topics(corpus, 0)


def test_word_topics_use_the_wording_of_the_documents_group(stm, data):
    id = stm.doc_ids[3]
    table, group = stm.word_topics(data.corpus, id), data.corpus.metadata["party"][id]
    topics = stm.topic_word_by_group[stm.groups.index(group)]
    joint = stm.doc_topic[3] * topics[:, stm.vocabulary.index(table.index[0])]
    np.testing.assert_allclose(table.iloc[0], joint / joint.sum())
    assert len(table) == data.corpus.counts[[3]].sum()


def test_highlighted_text_stays_text(marked):
    fit, corpus = marked
    page = fit.word_topics(corpus, "=A1")._repr_html_()
    assert "<img" not in page and page.count(html.escape(fit.vocabulary[0])) >= 2


def test_the_leading_topic_is_among_all_topics(planted):
    table = planted.doc_table(["parks"], metadata=True, leading=True)
    assert list(table.columns[-2:]) == ["leading_topic", "parks"]
    assert list(table["leading_topic"]) == list(planted.doc_table().idxmax(axis=1))


def test_the_label_table_has_each_ranking(stm):
    table = stm.label_table(["third", 0], n=4)
    assert list(table.index) == [2, 0] and list(table["name"]) == ["third", "first"]
    for by in "prob", "frex", "lift", "score":
        assert table.loc[2, by] == ", ".join(stm.top_words(4, by)[2])


def test_labels_are_not_padded_with_words_that_only_the_prior_gives():
    fit = Topics([[0.1, 0.1, 0.1, 0.1, 3, 5], [1, 2, 3, 4, 5, 6]], list("abcdef"))
    assert list(fit.topic_table(n=4)["top_words"]) == ["f, e", "f, e, d, c"]
    assert fit.label_table(n=4).loc[0, "lift"] in ("e, f", "f, e")
    assert len(fit.top_words(4)[0]) == 4


def test_merging_adds_shares_and_keeps_each_words_total(planted):
    merged = planted.merge_topics([[4, "policing"], [0, 2]])
    assert merged.members == [[0, 2], [1], [3, 4], [5]]
    assert merged.topic_names == ["housing + parks", "transit", "policing + courts", "budget"]
    np.testing.assert_allclose(merged.doc_topic[:, 2], planted.doc_topic[:, [3, 4]].sum(1))
    totals = [fit._lengths @ fit.doc_topic @ fit.topic_word for fit in (merged, planted)]
    np.testing.assert_allclose(*totals)
    assert planted.merge_topics({"order": [3, 4]}).topic_names[3] == "order"
    assert Topics(np.eye(3), list("abc"), np.eye(3)).merge_topics([[0, 1]]).topic_names == [
        "topic_0",
        "topic_1",
    ]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 3], "as in"),
        ([[0, 1], [1, 2]], "more than once"),
        ([[0, 9]], "no topic 9"),
        ([[]], "empty"),
    ],
)
def test_bad_groups(planted, groups, message):
    with pytest.raises((TypeError, ValueError), match=message):
        planted.merge_topics(groups)


def test_merged_topics_work_in_the_analyses(stm, data, tmp_path):
    merged, corpus = stm.merge_topics({"both": [0, 2]}), data.corpus
    options = {"uncertainty": "local", "num_samples": 3, "method": "composition"}
    summed = topica.estimate_effect(stm, "~ party", topics=[[0, 2], 1], **options).table
    own = topica.estimate_effect(merged, "~ party", **options).table
    np.testing.assert_allclose(own[["estimate", "se"]], summed[["estimate", "se"]], rtol=1e-4)

    comparison = topica.compare(merged, stm)
    assert (1, 1) in set(zip(*(comparison.aligned[x] for x in ("topic_a", "topic_b")), strict=True))
    assert (comparison.prevalence_shift["se"] > 0).all()
    assert topica.coherence(merged, corpus)[1] == topica.coherence(stm, corpus)[1]
    assert 1 < topica.perplexity(merged, list(corpus.texts[:10])) < corpus.num_words
    assert topica.record_fit(merged, corpus).topic_names == ["both", "second"]
    assert merged.top_documents(1, 1, corpus=corpus).equals(stm.top_documents(1, 1, corpus=corpus))
    page = merged.report(corpus=corpus).html
    assert "STM with merged topics" in page and "Prevalence by party" in page


def test_merged_topics_transform_and_keep_their_effects_unshrunk(data):
    fit = topica.LDA(3).fit(data.corpus, method="svi")
    merged, new = fit.merge_topics([[0, 2]]), list(data.corpus.texts[:1])
    shares = fit.transform(new)[0]
    np.testing.assert_allclose(merged.transform(new), [[shares[[0, 2]].sum(), shares[1]]])
    summed = topica.estimate_effect(fit, "~ party", topics=[[0, 2], 1]).table
    own = topica.estimate_effect(merged, "~ party").table
    np.testing.assert_allclose(own["estimate"], summed["estimate"], atol=1e-6)
    np.testing.assert_allclose(own["se"], summed["se"], rtol=0.05)

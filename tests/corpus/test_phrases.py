import numpy as np
import pytest

from topica import Corpus
from topica.corpus.align import align
from topica.corpus.text import encoder
from topica.corpus.text.lexicon import Lexicon

PLANTED = {"red_cedar", "bank_of_the_river", "north_sea_cod"}


def tokens(corpus, text):
    return corpus._recipe.tokenize(text)


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    units = [f"w{i}x" for i in range(60)] + [x.replace("_", " ") for x in sorted(PLANTED)]
    return [" ".join(rng.choice([*units, "the", "of"], 40)) for _ in range(80)]


def test_planted_phrases_are_learned_and_no_others(texts):
    corpus = Corpus.from_texts(texts, phrases=True)
    assert {word for word in corpus.vocabulary if word[0] != "w"} == PLANTED
    assert len(corpus.vocabulary) == 63
    assert Corpus.from_texts(texts[::-1], phrases=True)._recipe == corpus._recipe


def test_batches_change_nothing(texts, monkeypatch):
    whole = Corpus.from_texts(texts, phrases=True)
    monkeypatch.setattr(encoder, "BATCH_CHARACTERS", 500)
    monkeypatch.setattr(encoder, "_CACHED_PIECES", 10)
    assert Corpus.from_texts(texts, phrases=True)._fingerprint() == whole._fingerprint()


def test_listed_phrases_hold_stop_words_and_stop_at_punctuation():
    text = "The State of the Union: health-care, health. Care, vitamin D"
    corpus = Corpus.from_texts([text], phrases=["state of the union\n", "health_care", "Vitamin D"])
    expected = ["state_of_the_union", "health_care", "health", "care", "vitamin_d"]
    assert tokens(corpus, text) == expected and corpus.counts.sum() == 5


def test_phrases_match_by_stem_and_absent_ones_are_named():
    with pytest.warns(UserWarning, match="1 of your phrases .*'tax cut'"):
        corpus = Corpus.from_texts(
            ["Interest rates"], stem=True, phrases=["interest rate", "tax cut"]
        )
    assert corpus.vocabulary == ["interest_rate"]
    assert (
        align(["Tax cuts, interest rates"], ["tax_cut", "interest_rate"], corpus._recipe).counts.nnz
        == 2
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(20))
def test_matches_are_leftmost_and_longest(seed):
    rng, words = np.random.default_rng(seed), ["oak", "elm", "ash"]
    phrases = {tuple(rng.choice(words, rng.integers(2, 5))) for _ in range(5)}
    rest, expected = (written := rng.choice(words, 60).tolist()), []
    while rest:
        size = max((len(x) for x in phrases if tuple(rest[: len(x)]) == x), default=1)
        expected, rest = [*expected, "_".join(rest[:size])], rest[size:]
    corpus = Corpus.from_texts(["fir"], phrases=[" ".join(phrase) for phrase in phrases])
    assert tokens(corpus, " ".join(written)) == expected


@pytest.mark.parametrize(
    ("entry", "stem", "found"),
    [
        ("Bank*", False, "bank bankers banking"),
        ("economy*", True, "economi"),
        (" Vitamin D\n", False, "vitamin_d"),
        ("vitamin C", False, ""),
        ("#Banking", True, "bank"),
    ],
)
def test_a_keyword_stands_for_its_words(entry, stem, found):
    text = "Bank, banking, bankers, economy, vitamin D, vitamin"
    corpus = Corpus.from_texts([text], phrases=["vitamin D"], stem=stem)
    columns = Lexicon(corpus.vocabulary, corpus._recipe).find_all(entry)
    assert [corpus.vocabulary[column] for column in columns] == found.split()


@pytest.mark.filterwarnings("ignore:Removed")
def test_state_of_the_union_passages_keep_phrases_and_common_words(data_dir):
    corpus = Corpus.from_file(data_dir / "sotu" / "docs.csv.gz", phrases=True)
    passages = corpus.passages(sentences=10)
    wanted = {"united_states", "health_care", "social_security", "war", "peace", "law", "trade"}
    assert wanted <= set(passages.vocabulary) and passages.counts.sum(0).min() >= 2
    assert "states_america" not in passages.vocabulary

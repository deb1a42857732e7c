import json
import warnings
from pathlib import Path

import pytest

from topica import Corpus
from topica.corpus.text.recipe import Recipe

SAMPLE = Path(__file__).parents[1] / "samples" / "recipe_v1.json"


@pytest.mark.parametrize(
    ("text", "options", "tokens"),
    [
        ("猫 吃 鱼", {}, "猫 吃 鱼"),
        ("किताब पानी", {}, "किताब पानी"),
        ("caf\u00e9 cafe\u0301", {}, "café café"),
        (
            "We shall act upon the Nation’s bill; it's state research",
            {},
            "act nation bill state research",
        ),
        ("I dont know, they don't", {}, "know"),
        ("$1,200.50 on July 4th in the 1990s, B52 covid-19", {}, "july b52 covid"),
        ("The U.S. and the U.S see https://example.org/a?b=1", {}, "u.s u.s see"),
        ("a b the", {"stopwords": None}, "a b the"),
        ("the oak", {"language": None}, "the oak"),
        ("the oak a", {"stopwords": "english"}, "oak"),
        ("the oak elm", {"stopwords": ["OAK"]}, "the elm"),
        ("the oak's elm", {"extra_stopwords": ["oak"]}, "elm"),
        ("running taxes", {"stem": True}, "run tax"),
        ("los gatos", {"language": "es", "stem": True}, "gat"),
        ("jusqu'à l'école", {"language": "French"}, "école"),
        ("ISPARTA İzmir", {"language": "tr"}, "ısparta izmir"),
        ("oak and elm. Ash", {"ngrams": 2}, "oak oak_elm elm ash"),
        ("oak Dr. Elm ash", {"ngrams": (3, 3)}, "oak_dr_elm dr_elm_ash"),
        ("The Oak #1 .", {"tokenizer": str.split}, "Oak #1 ."),
    ],
)
def test_tokens(text, options, tokens):
    assert Recipe.build(**options).tokenize(text) == tokens.split()


def test_sentences_end_at_stops_and_blank_lines_only():
    found = Recipe.build().sentences("Oak 3.5 elm\nash\r\n\r\nfir! 猫。鱼")
    assert found == [["oak", "elm", "ash"], ["fir"], ["猫"], ["鱼"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stopwords": "the of"}, r"\['the', 'of'\]"),
        ({"extra_stopwords": "oak"}, "list of words"),
        ({"language": "klingon"}, "spanish"),
        ({"language": "tamil"}, "no stop-word list"),
        ({"language": "zh", "stem": True}, "no stemmer"),
        ({"stem": "porter"}, "True or False"),
        ({"ngrams": (2, 1)}, "ngrams"),
        ({"ngrams": 99}, "ngrams"),
        ({"tokenizer": "spacy"}, "function"),
        ({"tokenizer": str.lower}, "list of words"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Corpus.from_texts(["oak elm"], **options)


def test_losses_are_reported():
    with pytest.warns(UserWarning, match="unsegmented"):
        Corpus.from_texts(["今天天气很好，我们去公园散步。"])
    with pytest.warns(UserWarning, match="1 tokens are left of 7"):
        Corpus.from_texts(["101 102 103 104 105 106 oak"])
    with pytest.warns(UserWarning, match="'new york' remove nothing"):
        Corpus.from_texts(["new york"], extra_stopwords=["new york"])
    with warnings.catch_warnings(action="error"):
        Corpus.from_texts(["今天 天气 很 好", "The oak and the elm"], ngrams=3)


def test_saved_recipe_gives_the_same_tokens():
    recipe = Recipe.build("spanish", stem=True, ngrams=2)
    loaded = Recipe.from_json(json.loads(json.dumps(recipe.to_json())))
    assert loaded == recipe and loaded.tokenize("los gatos negros") == ["gat", "gat_negr", "negr"]


def test_version_1_sample_still_loads():
    recipe = Recipe.from_json(json.loads(SAMPLE.read_text()))
    assert recipe.tokenize("The oaks of Kent") == ["oak", "oak_kent", "kent"]


def test_a_users_tokenizer_is_never_replaced():
    loaded = Recipe.from_json(Recipe.build(tokenizer=str.split).to_json())
    with pytest.raises(ValueError, match="Pass a Corpus"):
        Recipe.from_json(loaded.to_json()).tokenize("oak")


def test_damaged_recipe_is_refused():
    saved = json.loads(SAMPLE.read_text())
    damaged = [None, [], {}, *(saved | {key: bad} for key in saved for bad in ("x", [[]], 7))]
    for bad in damaged:
        with pytest.raises(ValueError, match="saved text recipe"):
            Recipe.from_json(bad)

import json
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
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
        ("The Oak #1 .", {"tokenizer": str.split}, "Oak #1"),
        ("房子 ， 漂亮 。 「 🙂", {"tokenizer": str.split, "language": "zh"}, "房子 漂亮 🙂"),
        ("Salt &amp;amp; pepper &gt; caf&eacute; R&D&regional", {}, "salt pepper café regional"),
        ('<p class="x">Oak<br/>elm</p><script>var ash</script><!-- fir -->', {}, "oak elm"),
        ("oak <elm and ash> fir", {}, "oak elm ash fir"),
        ("RT @city_desk: Oak #Save_Elms pic.example.com/aB3", {}, "oak save_elms"),
        ("write to ann.lee@example.org or www.example.org/a", {}, "write"),
        ("ﬁsh ｆｉｓｈ Fish™", {}, "fish fish fish"),
        ("har-\nbour har\xadbour anti-\nFrench", {}, "harbour harbour anti french"),
        ("oak_x000D_\nelm", {}, "oak elm"),
        ("thành_phố __oak__", {"language": "vi"}, "thành_phố oak"),
        ("مدرسة مَدْرَسَة مدرســة", {"language": "ar"}, "مدرسة مدرسة مدرسة"),
        ("WHO told us who the US is", {"keep_words": ["US", "WHO"]}, "WHO told US"),
        ("C++ and c++, 401k or 1984", {"keep_words": ["c++", "1984"]}, "c++ c++ 401k 1984"),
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
        ({"keep_words": ["New York"]}, "single words"),
        ({"phrases": ["oak"]}, "two or more words"),
        ({"phrases": ["oak tree*"]}, "no globs"),
        ({"phrases": "oak tree"}, "list of words"),
        ({"extra_stopwords": pd.DataFrame({"word": ["oak"], "n": [1]})}, "Pass the one"),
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
    with warnings.catch_warnings(action="error"):
        Corpus.from_texts(["今天 天气 很 好", "The oak and the elm"], ngrams=3)


def test_saved_recipe_gives_the_same_tokens():
    recipe = Recipe.build("spanish", stem=True, ngrams=2, extra_stopwords=["perr*"])
    loaded = Recipe.from_json(json.loads(json.dumps(recipe.to_json())))
    assert loaded == recipe and loaded.tokenize("los gatos negros") == ["gat", "gat_negr", "negr"]


def test_version_1_sample_still_loads():
    recipe = Recipe.from_json(json.loads(SAMPLE.read_text()))
    assert recipe.tokenize("The oaks of Kent") == ["oak", "oak_kent", "kent"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Salt &amp; <b>pepper</b>", "salt amp b pepper b"),
        ("RT @city_desk ann@example.org", "rt city desk ann example org"),
        ("ﬁsh har-\nbour", "ﬁsh har bour"),
    ],
)
def test_version_1_keeps_its_own_rules(text, tokens):
    saved = json.loads(SAMPLE.read_text()) | {"stem": False, "ngrams": [1, 1]}
    recipe = Recipe.from_json(saved)
    assert recipe.tokenize(text) == tokens.split() and recipe.to_json() == saved


def test_version_2_sample_still_loads():
    recipe = Recipe.from_json(json.loads(SAMPLE.with_name("recipe_v2.json").read_text()))
    tokens = recipe.tokenize("RT @ann: The US &amp; the Bank of England&#39;s ﬁnes, taxation")
    assert tokens == ["US", "bank_of_england", "fine"]


def test_another_language_is_named():
    text = "Los vecinos de la plaza dicen que el ruido es un problema para las familias."
    with pytest.warns(UserWarning, match="Pass language='spanish'"):
        Corpus.from_texts([text])
    with warnings.catch_warnings(action="error"):
        Corpus.from_texts([text], language="es")
        Corpus.from_texts([text], language=None)
        Corpus.from_texts(["The mayor of Los Angeles met the poet De la Mare in the square."])


def test_the_summary_counts_what_was_removed():
    texts = ["The 3 oaks @ann", "An oak and an elm, elm"]
    with pytest.warns(UserWarning, match="Left out|Pruning"):
        shown = repr(Corpus.from_texts(texts, max_features=1))
    for part in "4 as stop words", "1 as numbers", "1 as links", "2 as words outside your limits":
        assert part in shown


def test_english_needs_no_stemmer_or_stop_word_package():
    script = (
        "import sys; sys.modules.update(snowballstemmer=None, stop_words=None); import topica;"
        "print(*topica.Corpus.from_texts(['The oak and the elm'], phrases=True).vocabulary)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "elm oak\n"


def test_a_users_tokenizer_is_never_replaced():
    loaded = Recipe.from_json(Recipe.build(tokenizer=str.split).to_json())
    with pytest.raises(ValueError, match="Pass a Corpus"):
        Recipe.from_json(loaded.to_json()).tokenize("oak")


@pytest.mark.parametrize("name", ["recipe_v1.json", "recipe_v2.json"])
def test_damaged_recipe_is_refused(name):
    saved = json.loads(SAMPLE.with_name(name).read_text())
    damaged = [None, [], {}, *(saved | {key: bad} for key in saved for bad in ("x", [[]], 7))]
    for bad in damaged:
        with pytest.raises(ValueError, match="saved text recipe"):
            Recipe.from_json(bad)

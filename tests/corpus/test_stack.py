import pandas as pd
import pytest

from topica import Corpus
from topica.corpus import stack

EN = Corpus.from_dataframe(
    pd.DataFrame({"text": ["Red buses", "red"], "year": [1, 2]}, [7, 3]), stem=True, min_df=1
)
ES = Corpus.from_tokens([["red", "tren"]])


def test_each_side_keeps_its_words_ids_and_columns():
    both = Corpus.stack({"en": EN, "es": ES})
    assert both.metadata.index.tolist() == [("en", 7), ("en", 3), ("es", 0)]
    assert {"en:red", "es:red"} < set(both.vocabulary)
    for name, side in {"en": EN, "es": ES}.items():
        own = stack.unstack(both, name)
        assert own.vocabulary == side.vocabulary and not (own.counts != side.counts).nnz
        assert own.metadata.to_dict() == side.metadata.to_dict()


def test_a_word_is_found_by_its_own_sides_stemming():
    both = Corpus.stack({"en": EN, "es": ES})
    find = stack.lexicon(both.vocabulary, None, both._sides).find
    assert find("en:Reds") == both.vocabulary.index("en:red")
    assert find("es:Reds") is find("zh:red") is find("red") is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([EN, ES], "Name each"),
        ({"en": EN}, "Two or more"),
        ({"en": EN, "e:s": ES}, "colon"),
        ({"en": EN, "es": ["tren"]}, "must be a Corpus"),
    ],
)
def test_bad_corpora_are_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Corpus.stack(given)

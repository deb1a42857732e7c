"""A fit counts new documents as it counted its own, however they are given."""

import numpy as np
import pandas as pd
import pytest

import topica
from topica import Corpus
from topica.cli import recounting

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not|.* texts repeat|Pruning with")
THEMES = ["oaks", "elms", "silver birch"], ["cod", "eels", "sea bass"]


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    texts = [", ".join(rng.choice(THEMES[i % 2], 20)) for i in range(40)]
    columns = {"x": np.arange(40) % 3, "age": 20 + np.arange(40) // 2}
    return Corpus.from_texts(texts, columns, stem=True, phrases=["silver birch", "sea bass"])


def test_shares_depend_on_neither_the_batch_nor_its_options(corpus, tmp_path):
    fit = topica.DMR(2, prevalence="~ x").fit(corpus, max_passes=20)
    new = pd.DataFrame({"body": ["Sea bass, sea bass, eels, oak"] + ["oak elm"] * 120, "x": 1})
    alone = fit.transform(new[:1], text="body")[0]
    assert alone[fit.topic_word[:, fit.vocabulary.index("sea_bass")].argmax()] > 0.6
    batch = Corpus.from_dataframe(new, "body")
    assert batch.vocabulary == ["elm", "oak"]
    fit.save(tmp_path / "fit")
    for shares in fit.transform(batch), topica.load(tmp_path / "fit").transform(new, text="body"):
        np.testing.assert_allclose(shares[0], alone, atol=1e-4)
    with pytest.raises(ValueError, match="text='text' is not a column"):
        fit.transform(new)
    with pytest.raises(TypeError, match="column of a DataFrame"):
        fit.transform(["oak"], text="body")


def test_keywords_may_be_globs_phrases_and_a_column(corpus):
    keywords = {
        "trees": pd.DataFrame({"word": ["Silver birch\n", None]}),
        "fish": ["se*", "red cod"],
    }
    with pytest.warns(UserWarning, match="'red cod' in 'fish'.*phrases="):
        fit = topica.SeededLDA(keywords).fit(corpus, max_passes=20)
    top = [set(words) for words in fit.top_words(3)]
    assert top == [{"oak", "elm", "silver_birch"}, {"cod", "eel", "sea_bass"}]


@pytest.mark.parametrize("model", [topica.SAGE, topica.STM])
def test_a_numeric_content_column_is_pointed_out(corpus, model):
    with pytest.warns(UserWarning, match="each of the column's 20 values"):
        model(2, content="age").settings_for(corpus)


def test_a_model_that_cuts_passages_keeps_the_corpuss_words():
    texts = [f"Oak elm. Cod w{i}x. Oak w{i}x" for i in range(100)]
    corpus = Corpus.from_texts(texts)
    assert corpus.passages().num_words > corpus.num_words == 3
    fit = topica.NarrativeTM(2).fit(corpus, max_passes=2)
    assert fit.vocabulary == corpus.vocabulary


def test_a_report_quotes_the_documents_that_the_ids_name(tmp_path):
    frame = pd.DataFrame({"text": ["oak", "cod", "elm"], "x": [0, 1, 2]})
    fit = topica.LDA(2).fit(Corpus.from_dataframe(frame).subset([2, 0, 1]), max_passes=1)
    frame.to_csv(tmp_path / "texts.csv", index=False)
    quoted = recounting.corpus(fit, tmp_path / "texts.csv", {"text": "text", "id": None})
    assert quoted.texts.to_dict() == {2: "elm", 0: "oak", 1: "cod"}
    assert quoted.metadata["x"].tolist() == [2, 0, 1]

"""A whole study from the command line, checked against the same steps in Python."""

import io
import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import topica
from topica.datasets import council

pytestmark = pytest.mark.filterwarnings("ignore:.*(shrunk|Removed)")
READ = "--text", "body", "--id", "key"


@pytest.fixture(scope="module")
def study(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    texts, saved = folder / "texts.csv", folder / "fit.topica"
    frame = council(60).documents.rename(columns={"text": "body"})
    frame.assign(key=[f"s{i}" for i in range(60)]).to_csv(texts, index=False)
    cutting = "--phrases", "--passages", 6, "--min-df", 3
    fitted = run("fit", texts, *READ, *cutting, "--topics", 3, "--method", "svi", "--out", saved)
    assert fitted.code == 0 and "Cut 60 documents into" in fitted.err, fitted.err
    assert run("name", saved, "0=Rents & homes", "2==1+1").code == 0
    whole = topica.Corpus.from_file(texts, "body", "key", phrases=True)
    passages, fit = whole.passages(sentences=6, min_df=3), topica.load(saved)
    return SimpleNamespace(folder=folder, texts=texts, saved=saved, passages=passages, fit=fit)


def test_fit_cuts_passages_and_name_saves_names(study):
    assert study.fit.vocabulary == study.passages.vocabulary
    assert len(study.fit.doc_topic) == len(study.passages) > 120
    assert study.fit.topic_names == ["Rents & homes", "topic_1", "=1+1"]


def test_effects(run, study):
    table, figure = study.folder / "effects.csv", study.folder / "effects.svg"
    given = "--corpus", study.texts, *READ, "--cluster", "passage_of", "--topics", "Rents & homes,2"
    result = run("effects", study.saved, "~ party", *given, "--out", table, "--figure", figure)
    assert result.code == 0, result.err
    metadata = study.passages.metadata
    same = topica.estimate_effect(
        study.fit, "~ party", metadata, topics=[0, 2], cluster="passage_of"
    )
    assert result.out == f"{topica.regression_table(same)}\n"
    np.testing.assert_allclose(pd.read_csv(table)["se"], same.table["se"])
    assert "Rents &amp; homes" in figure.read_text("utf-8")


def test_transform_keeps_every_row(run, study):
    texts = ["Rents and tenants and housing.", None, "Police patrols."]
    pd.DataFrame({"key": list("abc"), "body": texts}).to_csv(new := study.folder / "new.csv")
    result = run("transform", study.saved, new, *READ)
    assert result.code == 0 and "1 of 3 documents have no known word (ids 'b')" in result.err
    shares = pd.read_csv(io.StringIO(result.out), index_col="key")
    assert list(shares.columns) == ["Rents & homes", "topic_1", "'=1+1"]
    np.testing.assert_allclose(shares.loc[["a", "c"]], study.fit.transform(texts[::2]), atol=1e-3)
    assert (
        run("transform", study.saved, new, *READ, "--out", out := study.folder / "s.csv").code == 0
    )
    assert pd.read_csv(out, index_col="key").equals(shares)


def test_export_and_report_find_the_passages_again(run, study):
    def exported(table, *flags):
        result = run("export", study.saved, "--out", out, "--table", table, *flags)
        assert result.code == 0 and "warning" not in result.err, result.err
        return pd.read_csv(out)

    out, source = study.folder / "table.csv", ("--corpus", study.texts, *READ)
    best = study.fit.top_documents(1, 2, corpus=study.passages)
    quoted = exported("quotations", *source, "--topics", 1, "--count", 2)
    for name in "text", "party", "passage_of":
        assert list(quoted[name]) == list(best[name])
    assert list(quoted["id"]) == list(best.index)
    documents = exported("documents", *source)
    assert list(documents["year"]) == list(study.passages.metadata["year"])
    assert {"passage_of", "leading_topic"} <= set(documents)
    assert list(exported("labels")["frex"]) == list(study.fit.label_table()["frex"])

    page, figure = study.folder / "report.html", study.folder / "topics.pdf"
    assert run("report", study.saved, "--out", page, *source).err == f"Saved the report to {page}\n"
    found = json.loads(re.search('application/json">(.*?)</script>', page.read_text("utf-8"))[1])
    assert found["topics"][1]["documents"][0]["text"] == best["text"].iloc[0]
    assert found["topics"][0]["name"] == "Rents & homes"
    assert run("export", study.saved, "--out", figure).code == 0
    assert figure.read_bytes().startswith(b"%PDF")


def test_search_k(run, posts, tmp_path):
    flags = "--text", "body", "--model", "nmf", "--topics", "1,2", "--out", tmp_path / "k.csv"
    result = run("search-k", posts, *flags)
    assert result.code == 0 and "best_k = 2" in result.out, result.err
    assert list(pd.read_csv(tmp_path / "k.csv")["k"]) == [1, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("effects FIT ~party", "give the fitted file as --corpus"),
        ("effects FIT ~party --out t.doc", "--out must end in .csv"),
        ("effects FIT ~party --by year", "need --figure"),
        ("export FIT --out t.csv --table quotations", "needs --corpus"),
        ("export FIT --out t.csv --table keywords", "with keywords"),
        ("export FIT --out TEXTS --corpus TEXTS", "would write over"),
        ("export FIT --out t.csv --table quotations --corpus TEXTS --text body", "lacks the fit's"),
        (
            "export FIT --out t.csv --table quotations --corpus TEXTS --text party --id key",
            "add up",
        ),
        ("transform FIT TEXTS --out TEXTS", "would write over"),
        ("name FIT trade", "NUMBER=NAME"),
        ("name FIT 7=trade", "no topic 7"),
        ("search-k TEXTS --topics ten", "like 10,20,30"),
        ("fit TEXTS --passages 5 --passage-tokens 50", "not both"),
        ("fit TEXTS --passages 5 --store counts", "not with --store"),
    ],
)
def test_bad_input_is_one_line(run, study, line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*({"FIT": study.saved, "TEXTS": study.texts}.get(x, x) for x in line.split()))
    assert result.code == 2 and message in result.err.splitlines()[-1], result.err
    assert not list(tmp_path.iterdir())

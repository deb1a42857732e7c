"""Corpora on disk and in two languages, from the command line."""

import json

import numpy as np
import pytest

import topica
from topica.cli import main


@pytest.fixture
def council(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = topica.datasets.council(120)
    data.documents[:50].to_csv("a.csv", index=False)
    data.documents[50:].to_json("b.jsonl", orient="records", lines=True)
    return data


def test_store_builds_a_corpus_that_fits_again(council):
    assert (
        main(["fit", "a.csv", "b.jsonl", "--store", "corpus", "--topics", "4", "--out", "one"]) == 0
    )
    assert (
        main(
            [
                "fit",
                "corpus",
                "--topics",
                "4",
                "--checkpoint",
                "state",
                "--devices",
                "1",
                "--out",
                "two",
            ]
        )
        == 0
    )
    one, two = topica.load("one"), topica.load("two")
    assert len(one.doc_ids) == 120
    np.testing.assert_array_equal(one.topic_word, two.topic_word)


def test_two_named_files_fit_two_languages(council, tmp_path):
    spanish = topica.datasets.council(60, kind="spanish")
    spanish.documents.to_csv("es.csv", index=False)
    (tmp_path / "pairs.json").write_text(json.dumps(spanish.glossary.to_numpy().tolist()))
    command = "fit en=a.csv es=es.csv --language en,es --model infoctm --dictionary pairs.json"
    assert main([*command.split(), "--topics", "3", "--max-passes", "2", "--out", "fit"]) == 0
    words = topica.load("fit")["es"].vocabulary
    assert "autobuses" in words and "de" not in words


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("a.csv b.jsonl", "need --store"),
        ("corpus --stem", "counted already"),
        ("a.csv --store corpus", "exists"),
        ("x=a.csv y=b.jsonl", "one language for each"),
        ("a.csv --checkpoint a.csv", "would write over"),
        ("a.csv --devices 99", "JAX finds"),
    ],
)
def test_mistakes_are_named(council, capsys, command, message):
    topica.DiskCorpus.write(council.corpus, "corpus")
    assert main(["fit", *command.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("store", [[], ["--store", "corpus"]])
def test_the_options_for_files_and_words_reach_the_corpus(run, tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    texts = [
        "The US oak of Kent, elm",
        "Cod and eel, pike",
        "Oak of Kent, ash",
        "Cod and eel, pike",
    ]
    rows = "".join(f"p{i}\t0{i + 1}/03/2024\t{text}\n" for i, text in enumerate(texts))
    (tmp_path / "a.txt").write_text("Exported today\n" + rows)
    (tmp_path / "phrases.txt").write_text("oak of Kent\n\ncod and eel\n")
    reading = "--skip-rows 1 --columns post,day,text --id post --dates day=%d/%m/%Y"
    words = "--phrase-list phrases.txt --keep-words US --extra-stopwords pi* --deduplicate"
    command = f"fit a.txt {reading} {words} --topics 2 --max-passes 2 --out fit"
    result = run(*command.split(), *store)
    assert result.code == 0 and "--deduplicate drops" in result.err
    fit = topica.load("fit")
    assert fit.vocabulary == ["US", "ash", "cod_and_eel", "elm", "oak_of_kent"]
    assert list(fit.doc_ids) == ["p0", "p1", "p2"] and "--dates" not in result.err
    assert run("report", "fit", "--corpus", "a.txt", *reading.split()).code == 0
    assert texts[0] in (tmp_path / "report.html").read_text("utf-8")


def test_advice_on_dates_names_the_flag(run, tmp_path):
    (tmp_path / "a.csv").write_text("day,text\n20240301,oak elm\n20240302,cod eel\n")
    result = run("fit", tmp_path / "a.csv", "--topics", 2, "--max-passes", 1)
    assert "--dates 'day=%Y%m%d'" in result.err


def test_a_file_of_counts_fits(run, tmp_path):
    (tmp_path / "a.ldac").write_text("2 0:2 1:1\n1 2:3\n")
    (tmp_path / "words").write_text("oak\nelm\ncod\n")
    flags = "--vocabulary", tmp_path / "words", "--topics", 2, "--max-passes", 2
    result = run("fit", tmp_path / "a.ldac", *flags)
    assert result.code == 0 and "cod" in result.out

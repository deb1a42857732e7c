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

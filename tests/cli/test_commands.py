import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import topica
from topica.inference.svi.coordinate import CoordinateAscent

TREES, FISH = frozenset({"oak", "elm", "ash", "ciprés"}), frozenset({"cod", "eel", "ray", "鱼"})


@pytest.fixture(scope="module")
def fit_args(posts):
    return "fit", posts, "--text", "body", "--id", "post", "--topics", 2


@pytest.fixture(scope="module")
def saved(run, fit_args, posts):
    """Fits of the posts: two seeds, and one each with a word renamed and with a topic renamed."""
    files = SimpleNamespace()
    text = posts.read_text("utf-8")
    versions = {
        "a": text,
        "reseed": text,
        "reworded": text.replace("oak", "yew"),
        "replaced": re.sub("oak|elm|ash|ciprés", r"\g<0>x", text),
    }
    for seed, (name, version) in enumerate(versions.items()):
        source, path = posts.with_name(f"{name}.csv"), posts.with_name(f"{name}.topica")
        source.write_text(version, "utf-8")
        record = "--manifest", path.with_suffix(".json"), "--manifest-words", 4
        result = run("fit", source, *fit_args[2:], "--seed", seed, "--out", path, *record)
        assert result.code == 0, result.err
        setattr(files, name, path)
    return files


def test_demo_finds_the_planted_topics(run):
    result = run("demo")
    cosines = [float(x) for x in re.findall(r"cosine (\S+)", result.out)]
    assert result.code == 0 and len(cosines) == 6 and min(cosines) > 0.95
    assert re.search(r"housing: .*\n  planted .*rents.*\n  fitted .*rents", result.out)


def test_fit_prints_results_and_keeps_the_rest_on_stderr(run, fit_args):
    result = run(*fit_args, "--words", 4, "--progress")
    topics = {frozenset(words.split(", ")) for words in re.findall(r"%  (.*)", result.out)}
    assert result.code == 0 and topics == {TREES, FISH}
    assert len(result.out.splitlines()) == 4 and "Status: converged" in result.out
    assert result.err.splitlines()[:2] == [
        "warning: Left out 1 of 41 documents that have no words (ids 'p40').",
        "1 left out: only stop words, numbers or symbols",
    ]
    assert "objective" in result.err


def test_the_saved_fit_is_the_one_that_python_gives(saved, posts):
    with pytest.warns(UserWarning, match="Left out"):
        corpus = topica.Corpus.from_file(posts, "body", "post")
    expected, found = topica.LDA(2).fit(corpus), topica.load(saved.a)
    np.testing.assert_array_equal(found.topic_word, expected.topic_word)
    assert list(found.doc_ids) == [f"p{i}" for i in range(40)]


def test_show_repeats_what_fit_printed(run, fit_args, saved):
    assert run("show", saved.a) == (0, run(*fit_args).out, "")
    assert "## Fit manifest" in run("show", saved.a.with_suffix(".json")).out


def test_a_fit_that_stops_early_says_so_and_can_be_continued(run, fit_args, tmp_path):
    first = run(*fit_args, "--max-passes", 2, "--out", tmp_path / "first")
    assert "warning: The fit did not converge: reached --max-passes 2." in first.err
    assert "Status: converged" in run(*fit_args, "--init", tmp_path / "first").out


def test_ctrl_c_saves_the_fit_so_far(run, fit_args, tmp_path, monkeypatch):
    def press(self, state, objectives):
        if len(objectives) == 4:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(CoordinateAscent, "converged", press)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = run(*fit_args, "--out", tmp_path / "part.topica")
    finally:
        signal.signal(signal.SIGINT, previous)
    fit = topica.load(tmp_path / "part.topica")
    assert result.code == 130 and len(fit.history) == 3 and "interrupted" in fit.stop_reason


def test_an_ascii_locale_escapes_words(saved):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-m", "topica", "show", saved.a]
    done = subprocess.run(command, env=os.environ | ascii_only, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"") and rb"\u9c7c" in done.stdout


def test_compare_prints_markdown_or_writes_a_card(run, saved, tmp_path):
    expected = topica.compare(topica.load(saved.a), topica.load(saved.reworded))
    assert run("compare", saved.a, saved.reworded)[:2] == (0, expected.to_markdown())
    card = tmp_path / "card.html"
    assert run("compare", saved.a, saved.reworded, "--out", card)[:2] == (0, "")
    assert card.read_text("utf-8") == expected.render()


@pytest.mark.parametrize("suffix", [".topica", ".json"])
@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ("reseed", None),
        ("reworded", "1 drifted, 0 vanished, 0 appeared"),
        ("replaced", "0 drifted, 1 vanished, 1 appeared"),
    ],
)
def test_drift_sets_the_exit_code_when_asked(run, saved, suffix, other, verdict):
    pair = saved.a.with_suffix(suffix), getattr(saved, other).with_suffix(suffix)
    assert run("compare", *pair, "--baseline", 0.95).code == 0
    result = run("compare", *pair, "--baseline", 0.95, "--fail-on-drift")
    assert result.code == bool(verdict) and "## Topic comparison" in result.out
    assert re.findall("Topics moved: (.*)", result.err) == [verdict] * bool(verdict)


def test_reseeds_are_a_null(run, saved):
    result = run("compare", saved.a, saved.reworded, "--reseed", saved.reseed, "--fail-on-drift")
    assert result.code == 1 and "1 reseeds of A" in result.out


def test_compare_refuses(run, saved, posts, tmp_path):
    a, b, record, cut = saved.a, saved.reseed, saved.a.with_suffix(".json"), tmp_path / "cut"
    cut.write_bytes(a.read_bytes()[:200])
    for args, message in [
        ((a, b, "--fail-on-drift"), "needs a null"),
        ((a, b, "--baseline", 0.9, "--reseed", a), "not --reseed and --baseline"),
        ((a, b, "--reseed", b), "B itself"),
        ((a, b, "--baseline", 7), "--baseline must"),
        ((a, b, "--metric", "nearness"), "--metric"),
        ((a, b, "--out", a), "--out must end in .html"),
        ((a, record), "topica fit --manifest FILE"),
        ((record, record, "--reseed", b), "--reseed needs live fits"),
        ((a, cut), "damaged"),
        ((a, posts), "not a saved topica fit"),
        ((a, tmp_path), "no file"),
    ]:
        result = run("compare", *args)
        assert result[:2] == (2, "") and result.err.count("\n") == 1 and message in result.err


def test_a_crash_is_not_read_as_drift(run, saved, monkeypatch):
    monkeypatch.setattr(topica.analysis, "compare", lambda *a, **k: 1 / 0)
    result = run("compare", saved.a, saved.reseed)
    assert result.code == 3 and "Traceback" in result.err

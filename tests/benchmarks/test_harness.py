import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import harness
from harness import planted
from speed import curves, peers

WORDS = [f"w{j}" for j in range(60)]


@pytest.fixture(scope="module")
def corpus():
    return planted.generate(800, 60, 16_000, 3, num_held_out=5)


def run(implementation, corpus, **options):
    return harness.run(
        implementation, corpus.counts, WORDS, model="NMF", num_topics=3, seed=0, **options
    )


def test_a_failed_peer_keeps_its_row_and_says_why():
    record = {"job": "j", "implementation": "rust", "seed": 0, "status": "failed"}
    row = harness.table_row(peers.COLUMNS, record | {"reason": "a | b\nc"})
    assert row == r"| j | rust | - | - | 0 | - | - | - | - | - | - | - | failed: a \| b c |"
    head, rule = harness.table_head(peers.COLUMNS).split("\n")
    assert head.count("|") == rule.count("|") == row.replace(r"\|", "").count("|")


def test_a_crash_is_reported_with_its_message(corpus):
    record, arrays = run("sklearn", corpus, settings={"solver": "guess"})
    assert (record["status"], arrays) == ("failed", {})
    assert "solver" in record["reason"]


def test_a_missing_interpreter_is_reported(corpus, tmp_path):
    assert run("ptm", corpus, python=str(tmp_path / "python"))[0]["status"] == "not installed"


def test_our_package_does_not_pass_for_the_rust_one(corpus):
    assert run("rust", corpus, python=sys.executable)[0]["status"] == "not installed"


def test_peak_memory_is_the_worker_s_own(corpus):
    ballast = np.ones(50_000_000)
    record, arrays = run("sklearn", corpus)
    assert 2e7 < record["peak_bytes"] < ballast.nbytes
    assert harness.aligned_cosine(arrays["topic_word"], corpus.topic_word.toarray()) > 0.98


@pytest.mark.parametrize(("loss", "theirs"), [("frobenius", 2), ("kl", 1)])
def test_nmf_objective_is_scikit_learn_s(corpus, loss, theirs):
    from sklearn.decomposition import NMF

    model = NMF(3, solver="mu", beta_loss=theirs, random_state=0)
    left = model.fit_transform(corpus.counts.astype(float))
    objective = peers.nmf_objective(corpus.counts, left, model.components_, loss)
    assert objective == pytest.approx(model.reconstruction_err_**2 / 2)


def test_the_peer_s_design_is_the_one_r_used(data_dir):
    metadata = pd.read_csv(data_dir / "poliblog5k" / "meta.csv")
    saved = np.load(data_dir / "poliblog5k" / "reference" / "stm_k20.npz")["design"]
    design = harness.design_matrix(peers.RUST_STM.design, metadata)
    np.testing.assert_allclose(design, saved[:, 1:], atol=1e-10)


@pytest.fixture
def tiny_job(corpus, tmp_path, monkeypatch):
    folder = tmp_path / "tiny"
    folder.mkdir()
    sparse.save_npz(folder / "counts.npz", corpus.counts)
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    pd.DataFrame({"n": range(800)}).to_csv(folder / "meta.csv", index=False)
    job = peers.Job("tiny", "NMF", 3, [peers.Peer("sklearn"), peers.RUST], {"loss": "frobenius"})
    monkeypatch.setitem(peers.JOBS, "tiny", job)
    monkeypatch.delenv("TOPICA_RUST_PYTHON", raising=False)


def test_a_job_is_scored_and_lists_a_peer_that_is_absent(tiny_job, corpus, tmp_path, capsys):
    out = tmp_path / "out.json"
    options = ["--data", tmp_path, "--json", out, "--keep", tmp_path, "--only", "sklearn,rust"]

    assert peers.main(["tiny", *map(str, options)]) == 0

    scored, absent = json.loads(out.read_text())["results"]
    train, held_out = (corpus.counts[rows] for rows in harness.split(800))
    best = harness.score(corpus.topic_word.toarray(), WORDS, train, held_out)
    assert scored["perplexity"] == pytest.approx(best["perplexity"], rel=0.05)
    assert absent["status"] == "not installed"
    assert "not installed: set TOPICA_RUST_PYTHON" in capsys.readouterr().out
    assert np.load(tmp_path / "tiny_sklearn_1.npz")["topic_word"].shape == (3, 60)


def test_ours_is_timed_with_an_empty_and_a_warm_cache(tiny_job, tmp_path):
    out = tmp_path / "out.json"
    options = ["--data", tmp_path, "--json", out, "--only", "topica,sklearn", "--methods", "svi"]
    assert peers.main(["tiny", *map(str, options)]) == 0
    empty, warm, peer = json.loads(out.read_text())["results"]
    assert (empty["cache"], warm["cache"]) == ("empty", "warm")
    assert empty["perplexity"] == warm["perplexity"]
    assert peer["total_seconds"] == peer["seconds"] + peer["import_seconds"]
    assert peer["ratio"] == [peer["seconds"] / own["seconds"] for own in (empty, warm)]


def test_curves_give_the_time_at_which_each_library_reaches_each_one_s_quality(tmp_path):
    points = [("a", 1, 120), ("a", 2, 100), ("b", 3, 130), ("b", 5, 110), ("b", 9, 110.05)]
    records = [
        {"job": "j", "seed": 1, "status": "ok", "implementation": name, "total_seconds": seconds}
        | {"perplexity": perplexity, "npmi": 1 / perplexity}
        for name, seconds, perplexity in points
    ]
    table = curves.table(records)
    assert "| j | 1 | perplexity | 100 | a | a 2.0; b never |" in table
    assert "| j | 1 | perplexity | 110.05 | b | a 2.0; b 5.0 |" in table
    curves.plot(records, tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")

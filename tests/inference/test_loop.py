"""Stopping, Ctrl-C, divergence, progress, starts and seeds."""

import gc
import signal
import threading

import jax
import numpy as np
import pandas as pd
import pytest

import topica
from topica.fitted import adapters
from topica.inference.init import strategies
from topica.inference.mcmc import nuts
from topica.inference.posterior import summary
from topica.inference.runtime import compilation
from topica.inference.svi.coordinate import CoordinateAscent

LDA = topica.LDA(2)


@pytest.fixture(scope="module")
def fit(toy):
    return LDA.fit(toy, method="svi")


def ctrl_c(monkeypatch, owner, name, call=1, presses=1):
    """Send this process a real SIGINT as `owner.name` is entered for the `call`th time."""
    original, calls = getattr(owner, name), []

    def wrapper(*args, **kwargs):
        calls.append(None)
        for _ in range(presses * (len(calls) == call)):
            signal.raise_signal(signal.SIGINT)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)


@pytest.fixture(autouse=True)
def usual_handler():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_stop_reasons(toy, fit):
    assert fit.converged and fit.stop_reason.startswith("converged")
    assert fit.history["objective"].iloc[-1] > fit.history["objective"].iloc[0]
    with pytest.warns(UserWarning, match="did not converge: reached max_passes=3") as caught:
        capped = LDA.fit(toy, method="svi", max_passes=3)
    assert caught[0].filename == __file__
    assert not capped.converged and list(capped.history.index) == [1, 2, 3]
    assert len(LDA.fit(toy, method="svi", tol=0.1).history) < len(fit.history)


def test_ctrl_c_in_a_pass_keeps_the_passes_before_it(toy, fit, monkeypatch):
    with pytest.warns(UserWarning, match="max_passes"):
        four = LDA.fit(toy, method="svi", max_passes=4)
    ctrl_c(monkeypatch, CoordinateAscent, "run_pass", call=5)
    with pytest.warns(UserWarning, match="interrupted after 4 passes"):
        kept = LDA.fit(toy, method="svi")
    assert not kept.converged
    np.testing.assert_array_equal(kept.topic_word, four.topic_word)
    np.testing.assert_array_equal(kept.doc_topic, four.doc_topic)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (CoordinateAscent, "finish"),
        (summary, "summarise"),
        (adapters, "adapt"),
        (topica.Fit, "__init__"),
    ],
)
def test_ctrl_c_after_the_last_pass_loses_nothing(toy, fit, monkeypatch, owner, name):
    ctrl_c(monkeypatch, owner, name)
    np.testing.assert_array_equal(LDA.fit(toy, method="svi").topic_word, fit.topic_word)


def test_a_second_ctrl_c_gets_through(toy, monkeypatch):
    ctrl_c(monkeypatch, summary, "summarise", presses=2)
    with pytest.raises(KeyboardInterrupt):
        LDA.fit(toy, method="svi")


@pytest.mark.parametrize(("owner", "name"), [(CoordinateAscent, "run_pass"), (nuts, "sample")])
def test_ctrl_c_before_nuts_returns_its_start_and_says_so(toy, monkeypatch, owner, name):
    ctrl_c(monkeypatch, owner, name)
    with pytest.warns(UserWarning, match="this is its SVI start"):
        kept = LDA.fit(toy, method="nuts")
    assert not kept.converged and "nuts" not in set(kept.plan["route"])


def test_ctrl_c_does_not_wait_for_the_start(toy, fit, monkeypatch):
    release, entered, seen = threading.Event(), threading.Event(), []

    def slow_start(*args):
        seen.append(threading.current_thread())
        entered.set()
        release.wait(60)

    monkeypatch.setitem(strategies.STRATEGIES, "anchors", slow_start)
    ctrl_c(monkeypatch, CoordinateAscent, "__init__")
    with pytest.raises(KeyboardInterrupt):
        LDA.fit(toy, method="svi")
    assert entered.wait(60) and seen[0].is_alive() and seen[0].daemon
    release.set()


def test_divergence_names_the_site_and_keeps_the_last_good_state(toy):
    with pytest.warns(UserWarning, match=r"diverged at pass \d+, in site '(alpha|doc_topic)'"):
        kept = LDA.fit(toy, method="svi", learning_rate=1e4)
    assert not kept.converged and f"pass {len(kept.history) + 1}," in kept.stop_reason
    assert all(np.isfinite(x).all() for x in kept.estimates.values())
    assert sorted(map(sorted, kept.top_words(4)))[0] == ["ash", "elm", "fir", "oak"]


def test_the_bar_shows_in_terminals_and_stays_out_of_logs(toy, fit, capsys, monkeypatch):
    LDA.fit(toy, method="svi")
    assert capsys.readouterr() == ("", "")
    LDA.fit(toy, method="svi", progress=True)
    out, err = capsys.readouterr()
    assert not out and f"{len(fit.history)}pass" in err and "objective" in err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    LDA.fit(toy, method="svi", progress=False)
    assert not capsys.readouterr().err
    LDA.fit(toy, method="svi")
    assert "objective" in capsys.readouterr().err


def test_every_form_of_start(toy, fit):
    for name in ("random", "svd"):
        found = LDA.fit(toy, method="svi", init=name).topic_word
        assert np.abs(found[:, None] - fit.topic_word).sum(2).min(0).max() < 0.02
    flipped = fit.topic_word[::-1]
    shuffled = topica.Topics(flipped[:, ::-1], fit.vocabulary[::-1])
    fewer_words = topica.Topics(flipped[:, 1:], fit.vocabulary[1:])
    table = pd.DataFrame(flipped, columns=fit.vocabulary).iloc[:, ::-1]
    for init in (flipped, (7 * flipped).tolist(), shuffled, fewer_words, table):
        np.testing.assert_allclose(
            LDA.fit(toy, method="svi", init=init).topic_word, flipped, atol=0.01
        )
    np.testing.assert_allclose(
        LDA.fit(toy, method="svi", init=fit).topic_word, fit.topic_word, atol=0.01
    )


def test_a_refit_keeps_the_kind_of_start(toy):
    first = LDA.fit(toy, method="svi", init="random")
    np.testing.assert_array_equal(first._refit(toy).topic_word, first.topic_word)


def test_thirty_seeds_compile_nothing_and_hold_no_device_memory(toy, fit):
    again = LDA.fit(toy, method="svi")
    np.testing.assert_array_equal(again.doc_topic, fit.doc_topic)
    np.testing.assert_array_equal(again.topic_word, fit.topic_word)
    gc.collect()
    executables, arrays = set(compilation._executables.values()), len(jax.live_arrays())
    fits = [topica.LDA(2, seed=seed).fit(toy, method="svi") for seed in range(30)]
    gc.collect()
    assert set(compilation._executables.values()) == executables
    assert len(jax.live_arrays()) <= arrays
    assert all(f.converged for f in fits)


def test_thirty_sizes_of_transform_share_compiled_code(fit):
    fit.transform(["oak elm"])
    executables = set(compilation._executables.values())
    for size in range(1, 31):
        assert fit.transform(["oak elm cod"] * size).shape == (size, 2)
    assert set(compilation._executables.values()) == executables

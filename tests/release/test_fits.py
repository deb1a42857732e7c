"""The fits that the release saved open whole, and give what they gave then."""

import warnings

import numpy as np
import pytest

import topica
from tests.release import cases

FITS = sorted(path.stem for path in (cases.SAMPLES / "fits").glob("*.topica"))
# These results take their errors and intervals from a few hundred posterior draws.
SAMPLED = {"positions", "topic_positions", "word_evolution", "words", "coefficients"}


def opened(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return topica.load(cases.SAMPLES / "fits" / f"{name}.topica", cases.PROGRAMS.get(name))


def assert_kept(now, then, where, rtol=1e-4, atol=1e-6):
    """`now` has all that `then` has, and a dict or a table may have gained entries."""
    if isinstance(then, dict):
        assert set(then) <= set(now), where
        for key in then:
            assert_kept(now[key], then[key], f"{where}: {key}", rtol, atol)
    elif _has_floats(then):
        assert np.shape(now) == np.shape(then), where
        now, then = np.array(now, float), np.array(then, float)
        np.testing.assert_allclose(now, then, rtol, atol, err_msg=where)
    else:
        assert now == then, where


def _has_floats(value):
    return any(map(_has_floats, value)) if isinstance(value, list) else isinstance(value, float)


def assert_results(fit, results):
    for name, then in results.items():
        now = cases.plain(cases.RESULTS[name](fit))
        if name in SAMPLED:
            then = dict(then)
            if "se" in then:
                np.testing.assert_allclose(now["se"], then.pop("se"), rtol=0.35, err_msg=name)
            if "lower" in then:
                ends = np.array([then.pop("lower"), then.pop("upper")])
                moved = abs(np.array([now["lower"], now["upper"]]) - ends)
                assert (moved <= 0.35 * np.ptp(ends, axis=0)).all(), name
        assert_kept(now, then, name)


def test_every_released_model_has_a_sample():
    models = [key.split(".")[1] for key in cases.read("surface") if key.endswith(".result_type")]
    assert len(models) == 25 and set(models) <= set(FITS)


@pytest.mark.parametrize("name", FITS)
def test_it_opens_whole_and_saves_again(name, tmp_path):
    fit, expected = opened(name), cases.read(f"fits/{name}")
    assert isinstance(fit, fit.model.result_type)
    fit.save(tmp_path / "again.topica")
    for each in fit, topica.load(tmp_path / "again.topica", cases.PROGRAMS.get(name)):
        assert_kept(cases.plain(cases.settings(each)), expected["settings"], "settings")
        assert_results(each, expected["results"])


@pytest.mark.parametrize("name", FITS)
def test_its_posterior_is_as_wide(name):
    now, then = cases.plain(cases.spreads(opened(name))), cases.read(f"fits/{name}")["spreads"]
    assert_kept(now, then, "spreads", rtol=0.35, atol=1e-4)


@pytest.mark.parametrize("name", FITS)
def test_it_transforms_to_the_same_shares(name):
    expected = cases.read(f"fits/{name}")
    now = cases.plain(cases.applied(opened(name), expected["corpus"]))
    # STBS's shares average over a few draws of its wide global sites.
    assert_kept(now, expected["applied"], "shares", rtol=0, atol=0.02 if name == "STBS" else 2e-3)


@pytest.mark.parametrize("name", cases.PROGRAMS)
def test_a_users_fit_opens_without_its_program(name):
    results = cases.read(f"fits/{name}")["results"]
    del results["model"]
    assert_results(topica.load(cases.SAMPLES / "fits" / f"{name}.topica"), results)


def test_nuts_keeps_its_chains():
    now = opened("nuts").to_arviz().posterior["topic_word"].to_numpy()
    assert_kept(cases.plain(now), cases.read("fits/nuts")["chains"], "chains")


def test_partial_fit_goes_on():
    fit = opened("partial-fit").partial_fit(cases.corpus("pure"))
    np.testing.assert_allclose(
        fit.topic_word, cases.read("fits/partial-fit")["continued"], atol=1e-3
    )
    assert fit.topic_names == ["first", "second", "third"]

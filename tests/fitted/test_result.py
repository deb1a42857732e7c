"""transform, save and load."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import topica
from topica import LDA, Corpus
from topica.inference.runtime import memory

SAMPLE = Path(__file__).parents[1] / "samples" / "fit_v1.topica"
NEW = ["The OAK and the elm.", "Cod, eel, ash!"]


@pytest.fixture(scope="module")
def frame(toy):
    rng, trees = np.random.default_rng(1), np.arange(40) < 20
    texts = [" ".join(np.repeat(toy.vocabulary, row)) for row in toy.counts.toarray()]
    columns = {
        "post": [f"p{i}" for i in range(40)],
        "text": [f"The {text}." for text in texts],
        "site": np.where(trees, "wood", "sea"),
        "day": rng.uniform(0, 100, 40),
        "stars": 2 * trees + rng.normal(0, 0.3, 40),
        "private": "confidential",
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def corpus(frame):
    return Corpus.from_dataframe(frame, id="post")


@pytest.fixture(scope="module")
def fit(corpus):
    fit = LDA(2, seed=11).fit(corpus)
    fit.topic_names = ["één", "<two>"]
    return fit


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "my fit.topica")
    return tmp_path / "my fit.topica"


def rated(docs, num_topics, eta):
    design = docs.design("~ site + s(day, df=4)")
    weights = numpyro.param("weights", jnp.zeros((design.shape[1], num_topics)))
    slope = numpyro.param("slope", jnp.zeros(num_topics))
    with numpyro.plate("topics", num_topics):
        topics = numpyro.sample("topic_word", dist.Dirichlet(jnp.full(docs.num_words, eta)))
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Dirichlet(0.2 + jax.nn.sigmoid(design @ weights)))
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)
        numpyro.sample("stars", dist.Normal(shares @ slope, 0.5), obs=docs["stars"])


@pytest.fixture(scope="module")
def own(corpus):
    return topica.Model(rated, 2, settings={"eta": 0.3}).fit(corpus, tol=1e-3)


def test_transform_is_deterministic_and_ignores_neighbours(fit, frame):
    texts = [*frame["text"][15:25], *NEW]
    shares = fit.transform(texts)
    np.testing.assert_allclose(shares[:10], fit.doc_topic[15:25], atol=0.01)
    np.testing.assert_array_equal(fit.transform(texts), shares)
    np.testing.assert_allclose(fit.transform(texts[::-1])[::-1], shares, atol=1e-6)
    np.testing.assert_allclose([fit.transform([t])[0] for t in texts], shares, atol=1e-6)


def test_transform_matches_words_by_name_and_leaves_its_input_alone(fit):
    counts = np.array([[3, 0, 1, 0], [0, 2, 0, 1], [0, 0, 1, 0]])
    new = Corpus.from_matrix(counts, ["oak", "cod", "yew", "ash"])
    with pytest.warns(UserWarning, match="1 of 3 documents have no known word"):
        shares = fit.transform(new)
    np.testing.assert_allclose(shares[:2], fit.transform(["oak oak oak", "cod cod ash"]))
    prior = fit.estimates["alpha"]
    np.testing.assert_allclose(shares[2], prior / prior.sum(), rtol=1e-5)
    np.testing.assert_array_equal(new.counts.toarray(), counts)
    for rows in (5, 32):  # padded to a block, and exactly one
        same_words = Corpus.from_matrix(np.ones((rows, 8), int), fit.vocabulary)
        assert fit.transform(same_words).shape == (rows, 2)
        np.testing.assert_array_equal(same_words.counts.toarray(), np.ones((rows, 8)))


def test_transform_refuses_fractions_and_a_bare_string(fit):
    with pytest.raises(ValueError, match="whole counts"):
        fit.transform(Corpus.from_matrix(np.array([[0.5]]), ["oak"]))
    with pytest.raises(TypeError, match="list of texts"):
        fit.transform("oak elm")


def test_transform_works_at_the_other_precision(fit):
    with jax.enable_x64():
        double = fit.transform(NEW)
    np.testing.assert_allclose(double, fit.transform(NEW), atol=1e-4)


def test_transform_reads_only_the_covariates_that_it_needs(own, frame):
    def shares(table):
        return own.transform(Corpus.from_dataframe(table))

    few = frame[15:25]
    np.testing.assert_array_equal(shares(few[["text", "site", "day"]]), shares(few))
    np.testing.assert_allclose(shares(few[:1]), shares(few)[:1], atol=1e-6)
    with pytest.raises(ValueError, match="'site'"):
        shares(few.drop(columns="site"))
    with pytest.raises(ValueError, match="'lake'"):
        shares(few.assign(site="lake"))


def test_a_loaded_fit_is_the_same_fit(fit, saved):
    loaded = topica.load(saved)
    for name in ("vocabulary", "topic_names", "converged", "stop_reason"):
        assert getattr(loaded, name) == getattr(fit, name)
    assert loaded.doc_ids.name == "post" and repr(loaded.model) == repr(fit.model)
    pd.testing.assert_index_equal(loaded.doc_ids, fit.doc_ids)
    pd.testing.assert_frame_equal(loaded.history, fit.history)
    pd.testing.assert_frame_equal(loaded.plan, fit.plan)
    pd.testing.assert_frame_equal(loaded.topic_table(by="frex"), fit.topic_table(by="frex"))
    np.testing.assert_array_equal(loaded.doc_topic, fit.doc_topic)
    loaded.save(again := saved.with_name("again"))
    assert again.read_bytes() == saved.read_bytes()
    assert b"confidential" not in saved.read_bytes() and b"The " not in saved.read_bytes()


FRESH = """
import json, sys
import pandas as pd, topica
fit = topica.load(sys.argv[1])
found = [fit.topic_word, fit.transform(sys.argv[3:]), fit.draws(2, seed=5)["doc_topic"]]
refit = topica.LDA(2, seed=11).fit(topica.Corpus.from_file(sys.argv[2], id="post"))
print(json.dumps([x.tolist() for x in [*found, refit.doc_topic]]))
"""


def test_a_fresh_process_loads_the_same_fit_and_refits_it_exactly(fit, saved, frame, tmp_path):
    frame.to_csv(tmp_path / "posts.csv", index=False)
    other = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    command = [sys.executable, "-c", FRESH, saved, tmp_path / "posts.csv", *NEW]
    output = subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": other})
    expected = fit.topic_word, fit.transform(NEW), fit.draws(2, seed=5)["doc_topic"], fit.doc_topic
    for found, ours in zip(json.loads(output), expected, strict=True):
        np.testing.assert_allclose(found, ours, rtol=0 if jax.default_backend() == "cpu" else 1e-2)


def test_a_users_fit_opens_without_its_program_and_transforms_with_it(own, frame, tmp_path):
    own.save(path := tmp_path / "own.topica")
    new = Corpus.from_dataframe(frame[15:25])
    bare = topica.load(path)
    np.testing.assert_array_equal(bare.topic_word, own.topic_word)
    np.testing.assert_array_equal(bare.draws(2)["doc_topic"], own.draws(2)["doc_topic"])
    with pytest.raises(ValueError, match="program="):
        bare.transform(new)
    for program in (rated, own.model):
        np.testing.assert_array_equal(topica.load(path, program).transform(new), own.transform(new))
    with pytest.raises(ValueError, match=r"differs .* \['eta'\]"):
        topica.load(path, topica.Model(rated, 2, settings={"eta": 1.0}))
    with pytest.raises(ValueError, match="the program has sites"):
        topica.load(path, lambda docs, k, eta: LDA().program(docs, k, 1.0, eta))


def test_a_program_with_another_family_of_prior_is_refused(corpus, tmp_path):
    model = LDA(2)
    topica.Model(model.program, 2, settings=model.settings).fit(corpus).save(tmp_path / "a")

    def other(docs, num_topics, **_):
        numpyro.param("alpha", jnp.ones(num_topics))
        topica.PF().program(docs, num_topics, **topica.PF().settings)

    with pytest.raises(ValueError, match="is a Gamma, but it was fitted as a Dirichlet"):
        topica.load(tmp_path / "a", other)


def test_a_built_in_fit_takes_no_program(saved):
    with pytest.raises(ValueError, match="leave out program="):
        topica.load(saved, rated)


def test_a_failed_save_leaves_the_old_file_and_no_litter(fit, saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
    with pytest.raises(ValueError, match="it is a folder"):
        fit.save(saved.parent)
    with pytest.raises(ValueError, match="its folder does not exist"):
        fit.save(saved.parent / "absent" / "fit")


def test_truncated_and_foreign_files_are_refused_by_name(tmp_path):
    whole, path = SAMPLE.read_bytes(), tmp_path / "bad.topica"
    with pytest.raises(ValueError, match=r"no file .*bad\.topica"):
        topica.load(path)
    np.savez(foreign := io.BytesIO(), x=np.ones(3))
    cuts = [whole[:size] for size in [*range(0, len(whole), 499), -1]]
    for content in [*cuts, b"id,text\n", foreign.getvalue()]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.topica' is damaged, or is not"):
            topica.load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    whole, path, rng = SAMPLE.read_bytes(), tmp_path / "bad.topica", np.random.default_rng(0)
    topica.load(SAMPLE).save(path)
    sound, refused = path.read_bytes(), 0
    directory = range(whole.index(b"PK\x01\x02"), len(whole))
    for place in [*rng.choice(len(whole), 150), *rng.choice(directory, 150)]:
        changed = bytearray(whole)
        changed[place] ^= 1 << int(rng.integers(8))
        path.write_bytes(changed)
        try:
            topica.load(path).save(path)
        except ValueError as error:
            assert "bad.topica" in str(error)
            refused += 1
        else:
            assert path.read_bytes() == sound
    assert refused > 150


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "has format version 3.*upgrade topica"),
        ({"format": "other"}, "is damaged"),
        ({"vocabulary": ["oak"]}, "is damaged"),
        ({"topic_names": ["one"]}, "is damaged"),
        ({"factors": {}}, "is damaged"),
        ({"provenance": {}}, "is damaged"),
        ({"topic_word": "absent.npy"}, "is damaged"),
    ],
)
def test_a_header_that_does_not_fit_is_refused_by_name(tmp_path, change, message):
    with zipfile.ZipFile(SAMPLE) as old, zipfile.ZipFile(tmp_path / "bad.topica", "w") as new:
        new.writestr("fit.json", json.dumps(json.loads(old.read("fit.json")) | change))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    with pytest.raises(ValueError, match=rf"bad\.topica' {message}"):
        topica.load(tmp_path / "bad.topica")


def test_a_file_or_a_draw_too_large_for_memory_is_refused(fit, monkeypatch):
    with pytest.raises(ValueError, match=r"draws needs about .* GB"):
        fit.draws(10**12)
    monkeypatch.setattr(memory, "host_available", lambda: 1000)
    with pytest.raises(ValueError, match=r"fit_v1\.topica' needs about .* GB to open"):
        topica.load(SAMPLE)


def test_the_version_1_sample_opens():
    fit = topica.load(SAMPLE)
    assert fit.topic_names == ["trees", "fish"] and fit.converged
    assert fit.doc_ids.name == "post" and fit.doc_ids[39] == "p39"
    assert repr(fit.model) == "LDA(num_topics=2, eta=0.4, seed=11)"
    assert fit.top_words(4) == [["fir", "ash", "elm", "oak"], ["ray", "eel", "pike", "cod"]]
    assert fit.topic_word[0, fit.vocabulary.index("oak")] == pytest.approx(0.226127, abs=1e-6)
    np.testing.assert_allclose(fit.transform(NEW)[:, 0], [0.9972, 0.3336], atol=2e-3)


def test_the_version_2_sample_opens(toy):
    fit = topica.load(SAMPLE.with_name("fit_v2.topica"))
    assert fit.priors["eta"] == pytest.approx(0.125977, abs=1e-6)
    assert fit.to_arviz().posterior["alpha"].shape == (1, 8, 2) and "sampler" in fit.plan
    np.testing.assert_allclose(fit.transform(toy)[0], [0.99942, 0.00058], atol=1e-4)
    np.testing.assert_allclose(fit._unshrunk_shares[0], [1, 0], atol=0.01)

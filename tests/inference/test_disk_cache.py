"""Compiled steps are kept between processes, and the cache is never an error."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from topica.inference.runtime import compilation, disk_cache

FIT = """
import json, sys, jax, jax.numpy as jnp, numpyro, numpyro.distributions as dist, topica
events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))

@jax.custom_jvp
def bent(x):
    return x
bent.defjvp(lambda x, t: (x[0], float(sys.argv[1]) * t[0]))

def program(docs, size):
    topics = numpyro.sample("topic_word", dist.Dirichlet(jnp.ones((size, 4))).to_event(1))
    alpha = jnp.exp(bent(numpyro.param("alpha", jnp.zeros(size))))
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Dirichlet(alpha))
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)

before = dict(jax.config.values)
model = topica.CTM(2) if sys.argv[1] == "CTM" else topica.Model(program, 2)
corpus = topica.Corpus.from_tokens([["oak", "elm"] * 9, ["cod", "eel"] * 9] * 5)
fit = model.fit(corpus, method="svi", max_passes=8)
assert jax.config.values == before
print(json.dumps([fit.doc_topic.tolist(), sum("backend_compile" in name for name in events)]))
"""


def fit(folder, which):
    env = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    command, env = (
        [sys.executable, "-Wignore", "-c", FIT, which],
        env | {"TOPICA_CACHE": str(folder)},
    )
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return json.loads(done.stdout)


def test_a_second_process_compiles_nothing_and_gives_the_same_fit(tmp_path):
    (first, cold), (second, warm) = fit(tmp_path, "CTM"), fit(tmp_path, "CTM")
    assert first == second and cold >= 5 and warm == 0


def test_an_edited_derivative_rule_is_not_served_from_the_cache(tmp_path):
    (first, cold), (edited, some), (again, warm) = (fit(tmp_path, x) for x in ("1", "-1", "1"))
    assert first == again != edited
    assert cold > some > warm


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPICA_CACHE", str(tmp_path / "steps"))
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    yield tmp_path / "steps"
    jax.config.update("jax_compilation_cache_dir", before)


@pytest.fixture
def saved(folder):
    args, devices = (np.ones(3, "f4"),), jax.devices()[:1]
    # A constant that no earlier run had, so that JAX's own cache cannot have served it.
    compiled = jax.jit(lambda x: 2 * x + np.random.default_rng().random(3, "f4")).lower(*args)
    path, compiled = disk_cache.entry("double", devices), compiled.compile()
    disk_cache.save(path, compiled, "beside", with_outputs=True)
    step, extra = disk_cache.load(path, args, devices)
    assert extra == "beside" and (step(*args) == compiled(*args)).all()
    return path, args, devices, compiled


@pytest.mark.parametrize("harm", ["empty", "cut", "flipped", "renamed", "folder", "writable"])
def test_a_damaged_or_foreign_entry_is_passed_over(saved, harm):
    path, args, devices, _ = saved
    content = path.read_bytes()
    if harm == "renamed":
        path = path.rename(disk_cache.entry("another", devices))
    elif harm == "folder":
        path.unlink(), path.mkdir()
    elif harm == "writable":
        path.chmod(0o666)
    else:
        flipped = content[:-999] + bytes([content[-999] ^ 1]) + content[-998:]
        path.write_bytes({"empty": b"", "cut": content[:-1], "flipped": flipped}[harm])
    assert disk_cache.load(path, args, devices) == (None, None)


def test_a_folder_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file")
    assert compilation.Executable(lambda x: x + 1, (np.float32(0),), "brief")(np.float32(2)) == 3


def test_the_least_recently_used_entries_go_and_other_files_stay(saved, folder):
    first, args, devices, compiled = saved
    (folder / "notes.txt").write_text("mine")
    stale = disk_cache.entry("stale", devices)
    with stale.open("wb") as file:
        file.truncate(disk_cache.MOST_BYTES - first.stat().st_size)
    os.utime(first, (1, 1)), os.utime(stale, (2, 2))
    disk_cache.load(first, args, devices)
    disk_cache.save(new := disk_cache.entry("new", devices), compiled, None, with_outputs=True)
    assert set(folder.iterdir()) == {first, new, folder / "notes.txt"}


def test_the_variable_moves_it_or_switches_it_off(folder, monkeypatch):
    assert disk_cache.folder() == folder
    monkeypatch.setenv("TOPICA_CACHE", "off")
    assert disk_cache.folder() is None
    monkeypatch.delenv("TOPICA_CACHE")
    monkeypatch.setenv("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", str(folder))
    assert disk_cache.folder() == folder / "topica"


def test_a_key_names_no_code_that_could_change():
    for part in disk_cache.UNKNOWN_CODE, json.JSONEncoder, fit:
        assert disk_cache.describe(("update", (part,))) is None

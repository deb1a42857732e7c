"""The native kernel: equal to the jax.numpy one, safe on damaged input, and fit for transforms."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

import topica
from tests.likelihoods.layouts import laid_out, needs_native
from topica.inference.data import blocks
from topica.likelihoods import dispatch, layout
from topica.likelihoods.native import build, calls, csr, loader

pytestmark = needs_native
ROOT = Path(__file__).parents[2]
DOCS, WORDS = 19, 37
# (topics, groups). Few shapes, since each compiles; each width has its own loop in C++.
SHAPES = [(1, 0), (13, 3), (23, 0), (32, 2), (67, 0)]


def python(code, *args, **variables):
    command, env = [sys.executable, "-c", code, *map(str, args)], {**os.environ, **variables}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def case(seed, size, groups, density=0.4, largest=5):
    rng = np.random.default_rng(seed)
    dense = np.ceil(largest ** rng.random((DOCS, WORDS))) * (rng.random((DOCS, WORDS)) < density)
    dense[rng.integers(DOCS, size=2)] = 0
    shares = rng.gamma(0.5, size=(DOCS, size)).astype("f4") + 1e-6
    topics = rng.gamma(0.5, size=(*[groups] * bool(groups), size, WORDS)).astype("f4") + 1e-6
    return dense, shares, topics, rng.integers(groups, size=DOCS) if groups else None


@jax.jit
def passes(counts, shares, topics, group):
    weight, size = jnp.linspace(0.5, 2, DOCS), shares.shape[1]
    found = [
        dispatch.sweep(counts, shares, topics, group, weight),
        dispatch.sweep_documents(counts, shares, dispatch.as_table(counts, topics), group),
        dispatch.information(counts, shares, topics, group),
        dispatch.project(counts, topics, group),
        dispatch.project_back(counts, shares, group, topics),
        (counts.dense(), counts.lengths, counts.log_factorials, counts.squares),
    ]
    if size in (23, 67):
        paths = np.array([[0, 1 + p % 2, 3 + p] for p in range(11)])[:, size // 67 :]
        args = counts, shares[:, : paths.shape[1]], topics, paths
        chosen = jnp.arange(2 * DOCS).reshape(DOCS, 2) % 11
        found += [dispatch.path_values(*args), dispatch.sweep_paths(*args, chosen, shares[:, 3:5])]
    return found


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(SHAPES),
    density=st.floats(0, 1),
    largest=st.sampled_from([1, 5, 1e4, 1e7]),
    panels=st.sampled_from([1, 3]),
)
@example(seed=0, shape=(23, 0), density=0, largest=1, panels=1)
@example(seed=0, shape=(13, 3), density=1, largest=1e7, panels=3)
def test_the_kernels_agree(seed, shape, density, largest, panels):
    dense, *factors = case(seed, *shape, density, largest)
    matrix, tiles = sparse.csr_array(dense), layout.Layout(np.zeros(0, np.int32), DOCS, 5, 19, 8)
    counts = csr.pack(matrix, csr.Layout(DOCS * WORDS + csr.PADDING, panels))
    found, expected = passes(counts, *factors), passes(layout.pack(matrix, tiles, "f4"), *factors)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        # Sums of logs cancel.
        slack = 1e-6 * dense.sum(1).max() * bool((np.asarray(theirs) < 0).any())
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=slack)
    by_doc, by_word = jax.jit(dispatch.draw_topics)(jax.random.key(seed), counts, *factors)
    np.testing.assert_allclose(by_doc.sum(1), dense.sum(1), rtol=1e-6)
    np.testing.assert_allclose(by_word.reshape(-1, WORDS).sum(0), dense.sum(0), rtol=1e-6)


@pytest.mark.parametrize("model", [topica.LDA, topica.PF])
def test_folding_in_agrees(model, statements, monkeypatch):
    fit = model(5).fit(statements.corpus, method="svi")
    native = fit.transform(statements.corpus)
    monkeypatch.setenv("TOPICA_KERNEL", "jax")
    np.testing.assert_allclose(native, fit.transform(statements.corpus), atol=2e-3)


@pytest.mark.parametrize("side", ["by_doc", "by_word"])
@pytest.mark.parametrize(
    "part, place, value",
    [("columns", 3, 2**30), ("columns", 3, -1), ("starts", 2, -5), ("starts", -1, 2**30)],
)
def test_native_code_refuses_damaged_indices(side, part, place, value):
    dense, *factors = case(0, 13, 3)
    counts = laid_out(dense, 13, "native")
    getattr(getattr(counts, side), part)[place] = value
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="out of range"):
        jax.block_until_ready(jax.jit(dispatch.sweep)(counts, *factors))


@pytest.mark.parametrize("part, value", [("indices", WORDS), ("indices", -1), ("indptr", 10**6)])
def test_a_damaged_matrix_never_reaches_native_code(part, value):
    matrix = sparse.csr_array(case(0, 1, 0)[0])
    getattr(matrix, part)[4] = value
    with pytest.raises(ValueError, match="the counts are damaged"):
        csr.pack(matrix, csr.Layout(1024, 1))


def test_a_group_out_of_range_or_a_misshapen_factor_reads_no_other_memory():
    dense, shares, topics, group = case(1, 13, 3, density=1)
    counts, first = laid_out(dense, 13, "native"), dense.any(1).argmax()
    group[first] = 10**6
    value = dispatch.sweep(counts, shares, topics, group)[0]
    assert np.flatnonzero(np.isnan(value)).tolist() == [first]
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="do not agree"):
        jax.block_until_ready(calls.information(counts, shares[1:], topics[0], None))


def test_it_runs_under_grad_vmap_and_a_hessian():
    dense, shares, topics, _ = case(2, 4, 0)
    counts, many = laid_out(dense, 4, "native"), jnp.stack([topics, topics[::-1] + 1])

    @jax.jit
    def derivatives(counts):
        def total(shares, topics):
            return topica.PoissonFactors(shares, topics).log_prob(counts) @ jnp.arange(DOCS)

        batched = jax.vmap(jax.value_and_grad(total, (0, 1)), (None, 0))(shares, many)
        return batched, jax.hessian(lambda x: total(x * shares, topics))(jnp.ones(4))

    assert "topica_sweep_words" in derivatives.lower(counts).as_text()
    found, expected = derivatives(counts), derivatives(dense.astype("f4"))
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("kernel", ["native", "jax"])
@pytest.mark.parametrize("kind", [topica.Admixture, topica.Mixture])
def test_it_runs_under_a_checked_shard_map(kind, kernel):
    dense, shares, topics, _ = case(2, 4, 0)
    counts, split = laid_out(dense, 4, kernel), jax.P("docs")

    def total(counts, shares, topics):
        return kind(shares, topics).log_prob(counts).sum()

    mapped = jax.shard_map(
        lambda *args: jax.lax.psum(total(*args), "docs"),
        mesh=jax.sharding.Mesh(jax.devices()[:1], "docs"),
        in_specs=(split, split, jax.P()),
        out_specs=jax.P(),
    )
    found, expected = (jax.jit(jax.grad(f, 2))(counts, shares, topics) for f in (mapped, total))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


# XLA sizes its pool by NPROC. With 9 threads, or a wide vocabulary, draws share one table.
THREADS = """
import hashlib, jax, numpy as np
from scipy import sparse
from tests.likelihoods.layouts import laid_out
from topica.likelihoods import dispatch
rng, key, found = np.random.default_rng(0), jax.random.key(0), []
for words in 500, 40_000:
    places = rng.integers(4000, size=200_000), (words * rng.random(200_000) ** 3).astype(int)
    counts = laid_out(sparse.coo_array((np.ones(200_000), places), (4000, words)), 20, "native")
    args = counts, rng.random((4000, 20), "f4"), rng.random((20, words), "f4"), None
    found += dispatch.sweep(*args), dispatch.information(*args), dispatch.draw_topics(key, *args)
    assert found[-1][1].sum() == 200_000
found.append(dispatch.log_gamma_draw(key, 3 * args[2][:, 1:]))
print(hashlib.sha256(b"".join(x.tobytes() for x in jax.tree.leaves(found))).hexdigest())
"""


def test_results_do_not_depend_on_the_number_of_threads():
    assert len({python(THREADS, NPROC=n).stdout for n in ("1", "2", "9")}) == 1


SANITIZED = """
import sys, pytest
from topica.likelihoods.native import build, loader
build.library_name = lambda variant: sys.argv[1]
assert loader.variant()
exec(sys.argv[2])
sys.exit(pytest.main(["-qs", sys.argv[3], "-k", "kernels_agree or refuses or other_memory"]))
"""


@pytest.mark.spread
def test_no_memory_is_misused(tmp_path):
    """The tests above, under AddressSanitizer and UndefinedBehaviorSanitizer."""
    ask = [*(build.find_compiler() or ["true"]), "-print-file-name=libasan.so"]
    runtime = subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    if sys.platform != "linux" or not os.path.isabs(runtime):
        pytest.skip("needs GCC's libasan")
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    (library,) = build.build(tmp_path, flags, only=loader.variant())
    # The sanitizer must find C++'s run time as it starts, since jaxlib throws exceptions.
    variables = {"LD_PRELOAD": f"{runtime} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    python(SANITIZED, library, THREADS, __file__, **variables)


def test_the_baseline_build_agrees_too():
    code = "from tests.likelihoods import test_native as t; t.test_the_kernels_agree()\n"
    code += "from topica.likelihoods.native import loader; print(loader.variant())"
    assert python(code, TOPICA_KERNEL="baseline").stdout == "baseline\n"


@pytest.mark.parametrize("damaged", [False, True])
def test_without_a_library_fits_work_and_say_so_once(tmp_path, damaged):
    shutil.copytree(build.HERE / "src", tmp_path / "src")
    if damaged:
        (tmp_path / build.library_name("baseline")).write_text("not a library")
    code = """
import pathlib, sys, topica
from topica.likelihoods.native import build
build.HERE = pathlib.Path(sys.argv[1])
corpus = topica.Corpus.from_tokens([["oak", "elm"] * 9, ["cod", "eel"] * 9] * 5)
for seed in 1, 2:
    assert topica.LDA(2, seed=seed).fit(corpus, method="svi").doc_topic.max(1).min() > 0.8
"""
    assert python(code, tmp_path).stderr.count("slower jax.numpy kernel") == 1


@pytest.mark.parametrize("limit", [1, 4])
def test_blocks_are_not_padded_to_the_busiest_group(limit):
    rng, odds = np.random.default_rng(0), 1 / np.arange(1, 201)
    groups = rng.choice(200, 8000, p=odds / odds.sum())
    counts = sparse.csr_array(rng.random((8000, 60)) < 0.5, dtype=np.int32)
    found = blocks.batches(blocks.Data(counts, {}, groups, limit), 8000, 5, head=False)
    assert np.array_equal(np.sort(np.concatenate(found.rows)), np.arange(8000))
    assert max(len(np.unique(groups[rows])) for rows in found.rows) <= limit
    assert len(found.rows) < 1.5 * 200 / limit
    assert len(found.rows) * found.size < 3 * 8000
    assert sum(block.counts.by_doc.values.size for block in found.blocks) < 3 * counts.nnz

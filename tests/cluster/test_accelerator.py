"""The path that accelerators take, run on the CPU: it must give the CPU path's fits."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse

import topica
from tests.roster import MIXED, ROSTER
from topica.inference.data import blocks, schedules
from topica.inference.init import anchors, on_device
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import fused
from topica.likelihoods import kernel, layout, packing

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")
CASES = {
    "full batch": (topica.LDA(3), {}),
    "minibatch": (topica.LDA(3), {"batch_size": 11, "max_passes": 4}),
    "cut short": (topica.LDA(3), {"max_passes": 13}),
    "diverging": (
        topica.LDA(3),
        {"optimizer": optax.adam(lambda n: jnp.where(n < 45, 0.05, np.nan))},
    ),
    "modes": (topica.NMF(3), {}),
    "newton": (topica.CTM(3), {"max_passes": 40}),
    "groups": (ROSTER["TBIP"][0], {"max_passes": 30, "init": "anchors"}),
    "black box": (ROSTER["ProdLDA"][0], {"batch_size": 8, "max_passes": 2}),
}


@pytest.fixture
def as_accelerator(monkeypatch):
    """Call it to switch paths. It returns a list that gains an item for each fused dispatch."""

    def switch():
        monkeypatch.setattr(sharding.DeviceMesh, "on_cpu", False)
        monkeypatch.setattr(compilation, "_executables", type(compilation._executables)())
        calls = []
        for kind in fused.Passes, fused.Visits:
            call = lambda *args, call=kind.__call__: calls.append(1) or call(*args)  # noqa: E731
            monkeypatch.setattr(kind, "__call__", call)
        return calls

    return switch


@pytest.mark.parametrize("case", CASES)
def test_fused_steps_are_the_single_ones(case, as_accelerator, monkeypatch, request, tmp_path):
    if case != "full batch" and not request.config.getoption("full"):
        pytest.skip("needs --full")
    monkeypatch.setattr(blocks, "TABLE_BYTES", 400)
    model, options = CASES[case]
    single = model.fit(MIXED, method="svi", **options)
    calls = as_accelerator()
    if case != "diverging":  # by way of a checkpoint
        options = options | {"checkpoint": tmp_path / "state"}
        model.fit(MIXED, method="svi", **options | {"max_passes": len(single.history) // 2})
    several = model.fit(MIXED, method="svi", **options)

    steps = len(single.history) * {"minibatch": 3, "black box": 20}.get(case, 1)
    assert 0 < len(calls) <= steps / 2
    assert several.stop_reason == single.stop_reason
    assert ("diverged" in single.stop_reason) == (case == "diverging")
    np.testing.assert_allclose(several.history, single.history, rtol=1e-4)
    np.testing.assert_allclose(several.topic_word, single.topic_word, atol=2e-3)
    np.testing.assert_allclose(several.doc_topic, single.doc_topic, atol=2e-3)


def test_rounds_made_ahead_give_the_same_chains(as_accelerator, monkeypatch, request):
    if not request.config.getoption("full"):
        pytest.skip("needs --full")
    monkeypatch.setenv("TOPICA_KERNEL", "jax")  # the kernels draw differently
    options = {"method": "gibbs", "max_passes": 1, "num_warmup": 3, "num_samples": 5}
    expected = topica.LDA(3).fit(MIXED, **options).draws(20)["doc_topic"]
    as_accelerator()
    choose = layout.choose_layout  # and so do the layouts
    monkeypatch.setattr(blocks, "choose_layout", lambda *a, **k: choose(*a, **k | {"on_cpu": True}))
    found = topica.LDA(3).fit(MIXED, **options).draws(20)["doc_topic"]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def zipf(num_docs, num_words, length, seed=0):
    rng = np.random.default_rng(seed)
    weights, lengths = (
        1 / (np.arange(num_words) + 50),
        rng.poisson(length * rng.random(num_docs) * 2),
    )
    words = rng.choice(num_words, lengths.sum(), p=weights / weights.sum())
    entries = np.ones(len(words), np.int32), (np.repeat(np.arange(num_docs), lengths), words)
    return sparse.csr_array(entries, (num_docs, num_words))


@pytest.mark.parametrize("head", [False, True])
def test_a_device_packs_as_the_host_does(head):
    counts = zipf(4000, 3000, 40)
    shapes = layout.choose_layout([counts], 20, head=head, on_cpu=False)
    assert bool(len(shapes.head_words)) == head and (np.diff(counts.indptr) == 0).any()
    found = packing.pack_on(jax.devices()[0], counts, shapes, counts.nnz + 100, np.float32)
    expected = layout.pack(counts, shapes, np.float32)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), found, expected)


@pytest.mark.parametrize("length", [15, 116])
def test_there_is_little_padding_and_none_is_scattered(length):
    counts = zipf(8192, 20_000, length)
    shapes = layout.choose_layout([counts], 100, on_cpu=False)
    packed = layout.pack(counts, shapes, np.float32)
    assert (packed.values == 0).mean() < 0.2

    def ones(rows, words, values):
        return np.ones((*values.shape, 1), "f4"), np.ones(len(rows), "f4")

    like = np.zeros((counts.shape[1], 1), "f4")
    by_word, by_doc = jax.jit(lambda x: kernel._into_words(x, None, ones, like))(packed)
    expected = np.bincount(counts.indices, minlength=counts.shape[1])
    expected[shapes.head_words] = 0
    np.testing.assert_array_equal(by_word[:, 0], expected)
    assert by_doc.sum() == packed.values.any(2).sum()
    assert expected.max() < 0.05 * counts.shape[0]  # the commoner words are a matrix product


def test_the_start_on_a_device_is_scipys(monkeypatch):
    counts = sparse.csr_array(MIXED.counts)
    expected = anchors.anchor_topics(counts, 3, np.random.default_rng(0))
    monkeypatch.setattr(on_device, "LEAST_WORK", 0)
    found = anchors.anchor_topics(counts, 3, np.random.default_rng(0))
    assert not np.array_equal(found, expected)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("general", "one"), [(False, 8192), (True, 256)])
def test_default_batches_grow_with_the_devices(general, one):
    from types import SimpleNamespace as Stub

    def size(num_docs, devices, asked=None):
        counts = object.__new__(schedules.MappedCounts)
        counts.shape = num_docs, 1000
        plan = Stub(general=general, coupled=False, moves=False, closed_form=False)
        plan.structure = Stub(dense=False)
        return schedules.block_size(plan, blocks.Data(counts, {}, None, 1), asked, devices)

    assert (size(10**7, 1), size(10**7, 64), size(10**7, 64, 100)) == (one, 64 * one, 100)
    assert size(20_000, 64) == size(20_000, 1)  # or a pass would have too few steps


def test_groups_read_from_copies_have_the_same_values_and_gradients(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    rng = np.random.default_rng(0)
    array, group, weights = rng.random((3, 4)), rng.integers(3, size=50), rng.random((50, 4))
    rows, back = jax.vjp(lambda x: kernel.rows_of_groups(x, group), jnp.asarray(array))
    np.testing.assert_allclose(rows, array[group], rtol=1e-6)
    np.testing.assert_allclose(
        back(jnp.asarray(weights))[0], np.eye(3)[group].T @ weights, rtol=1e-5
    )

"""Checks on a GPU. They need no text libraries and no data files."""

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import topica
from topica.likelihoods import kernel
from topica.likelihoods.layout import choose_layout, pack

pytestmark = [
    pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU"),
    pytest.mark.spread,
]
D, K, V = 2000, 8, 1500


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    shares, topics = rng.dirichlet(np.full(K, 0.2), D), rng.dirichlet(np.full(V, 0.05), K)
    return rng.poisson(200 * shares @ topics), shares, topics


@pytest.mark.parametrize("head", [False, True])
def test_the_kernel_matches_numpy(planted, head):
    dense, shares, topics = planted
    shares, topics, matrix = shares + 1e-3, topics + 1e-6, sparse.csr_array(dense)
    layout = choose_layout([matrix], K, head=head, on_cpu=False)
    assert bool(len(layout.head_words)) == head
    with jax.default_matmul_precision("highest"):
        found = jax.jit(kernel.sweep)(pack(matrix, layout, np.float32), shares, topics, None)
    mean = shares @ topics
    expected = (dense * np.log(mean)).sum(1), (dense / mean) @ topics.T, shares.T @ (dense / mean)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "method"), [("LDA", "svi"), ("LDA", "auto"), ("PF", "auto"), ("CTM", "auto")]
)
def test_planted_topics_are_recovered(planted, name, method, tmp_path):
    dense, shares, topics = planted
    corpus = topica.Corpus.from_matrix(dense, [f"w{i}" for i in range(V)])
    model = getattr(topica, name)(K)
    fit = model.fit(corpus, method=method)
    distance = np.abs(topics[:, None] - fit.topic_word).sum(2) / 2
    rows, order = linear_sum_assignment(distance)
    assert distance[rows, order].max() < 0.1
    assert np.abs(fit.doc_topic[:, order] - shares).mean() < 0.03
    # A GPU adds in no fixed order. SVI then differs by rounding, and a chain takes another path.
    again = np.abs(model.fit(corpus, method=method).topic_word - fit.topic_word).sum(1) / 2
    assert again.max() < (0.002 if method == "svi" else 0.02)
    fit.save(tmp_path / "fit")
    gap = np.abs(topica.load(tmp_path / "fit").transform(corpus) - fit.doc_topic).mean()
    assert gap < (0.005 if method == "svi" else 0.01)


def test_the_device_follows_its_host(planted):
    """Passes that are fused, on blocks packed by the device, against the CPU's one at a time."""
    corpus = topica.Corpus.from_matrix(planted[0], [f"w{i}" for i in range(V)])
    options = {"method": "svi", "max_passes": 20, "tol": 0}
    with pytest.warns(match="did not converge"):
        fits = [
            topica.LDA(K).fit(corpus, devices=jax.devices(kind)[:1], **options)
            for kind in (None, "cpu")
        ]
    np.testing.assert_allclose(fits[0].history, fits[1].history, rtol=1e-4)

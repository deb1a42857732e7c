"""`fit` and `transform` from several threads give what they give from one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpyro
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import topica
from topica.inference.runtime import blas

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")


def test_threads_share_models_and_fits():
    rng = np.random.default_rng(0)
    words, metadata = [f"w{i}" for i in range(200)], {"x": rng.normal(size=600)}
    corpus = topica.Corpus.from_matrix(rng.poisson(0.3, (600, 200)), words, metadata)
    models = [topica.LDA(4), topica.STM(24, prevalence="~ x")]
    validates = numpyro.distributions.Distribution._validate_args

    def fitted(i):
        return models[i % 2].fit(corpus, max_passes=6)

    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(fitted, range(8)))  # the first ones compile at the same time
        shares = list(pool.map(lambda i: fits[i % 2].transform(corpus), range(16)))
    for i in 0, 1:
        alone = fitted(i)
        for fit in fits[i::2]:
            np.testing.assert_array_equal(fit.topic_word, alone.topic_word)
        np.testing.assert_array_equal(shares[i::2], [alone.transform(corpus)] * 8)
    assert numpyro.distributions.Distribution._validate_args == validates
    assert not numpyro.primitives._PYRO_STACK


def test_overlapping_fits_give_blas_its_threads_back():
    def threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = blas.one_thread(1), blas.one_thread(1)
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == {1}
        assert threads() == {2}

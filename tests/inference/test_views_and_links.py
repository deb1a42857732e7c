"""A second matrix of counts, and links: against planted truth, and against plain NumPyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS, init_to_value
from numpyro.infer.autoguide import AutoNormal
from scipy import sparse

import topica
from tests.inference import more_data as planted
from topica.inference.data.pairs import Pairs

CORPUS, SHARES = planted.planted()
MODEL = topica.Model(planted.network, 3)
pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge|.*no known word")


@pytest.fixture
def full(request):
    if not request.config.getoption("full"):
        pytest.skip("needs --full")


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(CORPUS, num_warmup=100, num_samples=100)


def test_sampling_recovers_what_was_planted(fit):
    assert fit.plan["sampler"][["topic_tag", "doc_topic"]].tolist() == ["gibbs", "metropolis"]
    planted.check_network(fit, SHARES)


@pytest.mark.parametrize("options", [{"method": "svi"}, {"batch_size": 50}, {}])
def test_so_do_svi_blocks_and_the_general_route(options, full):
    model = MODEL if options else topica.Model(planted.network, 3, guide=AutoNormal)
    planted.check_network(model.fit(CORPUS, **options), SHARES)


def test_a_turn_finds_its_own_links_on_a_shard_with_fewer_documents_than_turns():
    complete = sparse.csr_array(1 - np.eye(12, dtype=int))  # so document d has turn d
    rows = np.array([11, 2, 7])
    ends = Pairs(complete, [rows], new=False).ends(rows, 4)
    turns = ends.own_turns()
    for turn in range(12):
        window = ends.window((turns < turn).sum(), (turns <= turn).sum(), 16)
        pairs = np.transpose([window.own, window.other])[window.present].tolist()
        assert pairs == [[turn, other] for other in range(12) if turn in rows and other != turn]


def test_a_loaded_fit_transforms_by_the_tags_or_by_the_links(fit, tmp_path):
    fit.save(tmp_path / "fit.topica")
    loaded = topica.load(tmp_path / "fit.topica", program=planted.network)
    pure = [np.argsort(-SHARES[:, k])[:3].tolist() for k in range(3)]
    tags = [{"u": 9}, ["w"] * 9, {"y": 9}]
    new = pd.DataFrame({"text": "", "tags": tags + [None] * 3, "cites": [None] * 3 + pure})
    assert loaded.transform(new)[:, planted.order(fit)][range(6), [0, 1, 2] * 2].min() > 0.8
    with pytest.raises(ValueError, match="ids that the fitted corpus lacks: 999"):
        loaded.transform(new.assign(cites=999))


def test_simulation_draws_the_second_counts(fit, full):
    drawn, tags = fit.simulate(), fit.fitted_docs.item_counts("tags").counts.toarray()
    found = pd.DataFrame(list(drawn.metadata["tags"]))[list("uvwxyz")].fillna(0).to_numpy()
    assert (found.sum(1) == 8).all() and 0.6 < np.corrcoef(found.ravel(), tags.ravel())[0, 1] < 0.95


def test_a_poisson_view_is_more_columns_of_the_same_matrix(full):
    def program(docs, num_topics, joined):
        def gamma(name, *shape):
            return numpyro.sample(name, dist.Gamma(jnp.full(shape, 0.5), 0.5).to_event())

        topics = gamma("topic_word", num_topics, docs.num_words)
        with docs.plate():
            shares = gamma("doc_topic", num_topics)
            numpyro.sample("words", topica.PoissonFactors(shares, topics), obs=docs.counts)
        if not joined:
            tagging = gamma("topic_tag", num_topics, (tags := docs.item_counts("tags")).size)
            with docs.plate():
                numpyro.sample("tags", topica.PoissonFactors(shares, tagging), obs=tags.counts)

    for method in "svi", "gibbs":
        options = {"method": method, "tol": 1e-6} | ({"num_chains": 1} if method == "gibbs" else {})
        apart = topica.Model(program, 3, settings={"joined": False}).fit(CORPUS, **options)
        tags = apart.fitted_docs.item_counts("tags")
        counts = np.hstack([CORPUS.counts.toarray(), tags.counts.toarray()])
        wide = topica.Corpus.from_matrix(counts, [*CORPUS.vocabulary, *tags.levels])
        joined = topica.Model(program, 3, settings={"joined": True}).fit(wide, **options)
        ours = np.hstack([apart.estimates["topic_word"], apart.estimates["topic_tag"]])
        rates = apart.estimates["doc_topic"] @ ours
        expected = joined.estimates["doc_topic"] @ joined.estimates["topic_word"]
        assert np.abs(rates - expected).mean() < 0.03 * expected.mean()
        if method == "svi":
            assert apart.history.iloc[-1, 0] == pytest.approx(joined.history.iloc[-1, 0], rel=1e-3)


def test_the_samplers_agree_with_plain_numpyro(full):
    """Five words and many links a document, so that the links matter. Every pair is observed."""
    corpus, shares = planted.planted(24, 5, base=-2)
    model = topica.Model(planted.network, 3, settings={"non_links": 100})
    gibbs = model.fit(corpus, method="gibbs", num_warmup=200, num_samples=1500, num_chains=1)
    nuts = model.fit(corpus, method="nuts", num_warmup=200, num_samples=400, num_chains=1)
    words, tags = corpus.counts.toarray(), gibbs.fitted_docs.item_counts("tags").counts.toarray()
    a, b = np.triu_indices(24, 1)
    linked = np.array([j in corpus.metadata["cites"][i] for i, j in zip(a, b, strict=True)])

    def plain():
        topics = planted.dirichlet("topic_word", 0.5, 3, 15)
        tagging, shares = (
            planted.dirichlet("topic_tag", 0.5, 3, 6),
            planted.dirichlet("s", 0.3, 24, 3),
        )
        numpyro.factor("words", (words * jnp.log(shares @ topics)).sum())
        numpyro.factor("tags", (tags * jnp.log(shares @ tagging)).sum())
        logits = planted.normal("base") + planted.normal("weight") * (shares[a] * shares[b]).sum(1)
        numpyro.sample("links", dist.Bernoulli(logits=logits), obs=linked)

    start = {"topic_word": planted.TOPICS, "topic_tag": planted.TAGS, "s": 0.97 * shares + 0.01}
    sampler = NUTS(plain, init_strategy=init_to_value(values=start), max_tree_depth=7)
    mcmc = MCMC(sampler, num_warmup=300, num_samples=1000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    reference = jax.device_get(mcmc.get_samples())
    for fit in gibbs, nuts:
        draws, order = fit.draws(400), planted.order(fit)
        draws |= {"s": draws["doc_topic"][..., order], "topic_tag": draws["topic_tag"][:, order]}
        for name in "weight", "base", "s", "topic_tag":
            sd = reference[name].std(0)
            assert np.mean(abs(draws[name].mean(0) - reference[name].mean(0)) / sd) < 0.35, name
            assert np.mean(draws[name].std(0) / sd) == pytest.approx(1, abs=0.2), name


def test_links_need_a_sites_own_value():
    def program(docs, num_topics):
        with docs.plate():
            shares = numpyro.sample("doc_topic", dist.Dirichlet(jnp.ones(num_topics)))
            docs.links("cites").observe("cites", lambda a, b: dist.Bernoulli(a[:, 0]), shares / 2)

    with pytest.raises(ValueError, match="the value of a site"):
        topica.Model(program, 3).fit(CORPUS)

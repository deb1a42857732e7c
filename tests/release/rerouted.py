"""Programs whose sites took slower routes in the release than they do now. Public names only.

Run under commit 69dfeeb, this file saved their samples, which are never saved again.
"""

import json
import shutil
import tempfile

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

import topica
from tests.release import cases

FOLDER, STOP, END = cases.SAMPLES / "rerouted", 3, 7


def _topics(docs, num_topics):
    with numpyro.plate("topics", num_topics):
        return numpyro.sample("topic_word", dist.Dirichlet(jnp.full(docs.num_words, 0.3)))


def _shares(num_topics):
    return numpyro.sample("doc_topic", dist.Dirichlet(jnp.full(num_topics, 0.3)))


def switch(docs, num_topics):
    rate = numpyro.sample("rate", dist.Beta(1.0, 9.0))
    topics = (1 - rate) * _topics(docs, num_topics) + rate / docs.num_words
    with docs.plate():
        numpyro.sample("words", topica.Admixture(_shares(num_topics), topics), obs=docs.counts)


def hierarchy(docs, num_topics):
    topics = _topics(docs, num_topics)
    with docs.plate():
        rate = numpyro.sample("brevity", dist.Gamma(2.0, 20.0))
        prior = dist.Gamma(jnp.full(num_topics, 0.3), rate[:, None]).to_event(1)
        shares = numpyro.sample("doc_topic", prior)
        numpyro.sample("words", topica.PoissonFactors(shares, topics), obs=docs.counts)


def textbook(docs, num_topics):
    topics = _topics(docs, num_topics)
    with docs.plate():
        words = dist.Multinomial(docs.lengths, probs=_shares(num_topics) @ topics)
        numpyro.sample("words", words, obs=docs.dense_counts)


def exposure(docs, num_topics):
    topics = _topics(docs, num_topics)
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Gamma(jnp.full(num_topics, 0.3), 0.1).to_event(1))
        exposed = shares * (docs["year"][:, None] / 2020)
        numpyro.sample("words", topica.PoissonFactors(exposed, topics), obs=docs.counts)


def _bilingual():
    fit = topica.load(cases.SAMPLES / "fits" / "InfoCTM.topica")
    return fit.model, cases.corpus("bilingual")


PROGRAMS = {program.__name__: program for program in (switch, hierarchy, textbook, exposure)}


def fitted(name, passes, checkpoint):
    if name in PROGRAMS:
        model, corpus = topica.Model(PROGRAMS[name], 3), cases.corpus("mixed")
    else:
        model, corpus = _bilingual()
    return model.fit(corpus, max_passes=passes, tol=0, checkpoint=checkpoint)


def _save(name):
    fit, expected = fitted(name, STOP, path := FOLDER / f"{name}.npz"), {}
    if name in PROGRAMS:
        fit.save(FOLDER / f"{name}.topica")
        expected["applied"] = cases.applied(fit, "mixed")
    with tempfile.TemporaryDirectory() as folder:
        fit = fitted(name, END, shutil.copy(path, folder))
    expected |= {"objectives": fit.history["objective"].array, "routes": fit.plan["route"].array}
    (FOLDER / f"{name}.json").write_text(json.dumps(cases.plain(expected)) + "\n", "utf-8")


if __name__ == "__main__":
    assert topica.__version__ == "0.1.0"
    FOLDER.mkdir()
    for name in [*PROGRAMS, "bilingual"]:
        _save(name)

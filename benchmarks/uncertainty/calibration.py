"""SVI against NUTS, and both against truth drawn from the prior. See docs/posterior.md."""

import argparse
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.optimize import linear_sum_assignment

import topica
from topica.components import dirichlet_topics
from topica.fitted.adapters import adapt

NUM_DOCS, NUM_WORDS, NUM_TOPICS, LENGTH = 60, 20, 3, 60
ETA, ALPHA = 0.4, 0.4


def fixed_ctm(docs, num_topics):
    """CTM with a known covariance: a learned one has no prior to draw the truth from."""
    topics = dirichlet_topics(docs, num_topics, ETA)
    covariance = jnp.array([[4.0, 1.0, 0.0], [1.0, 4.0, 0.0], [0.0, 0.0, 4.0]])
    with docs.plate():
        logits = numpyro.sample("logits", dist.MultivariateNormal(jnp.zeros(3), covariance))
        shares = numpyro.deterministic("doc_topic", jax.nn.softmax(logits))
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)


MODELS = {
    "LDA": topica.LDA(NUM_TOPICS, alpha=ALPHA, eta=ETA),
    "PF": topica.PF(NUM_TOPICS, alpha=ALPHA, eta=ETA, rate=0.4),
    "CTM": topica.Model(fixed_ctm, NUM_TOPICS),
}


def match(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, float]:
    """For each topic of `a` its topic in `b`, and their mean cosine."""
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    rows, order = linear_sum_assignment(a @ b.T, maximize=True)
    return order, (a @ b.T)[rows, order].mean()


def coverage(fit: topica.Fit, truth: dict, count: int) -> list[float]:
    """How much of the true topic_word, and of doc_topic, lies in central 90% intervals."""
    draws = fit.draws(count)
    pairs = [adapt(None, {n: x[i] for n, x in draws.items()}, False) for i in range(count)]
    topics, shares = adapt(None, truth, False)
    order = match(fit.topic_word, topics)[0]
    found = []
    for drawn, true in zip(
        zip(*pairs, strict=True), (topics[order], shares[:, order]), strict=True
    ):
        lower, upper = np.quantile(drawn, [0.05, 0.95], axis=0)
        found.append(((lower <= true) & (true <= upper)).mean())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=int, default=10, help="for each model")
    parser.add_argument("--draws", type=int, default=200, help="in each of two chains")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit did not converge")
    counts = np.full((NUM_DOCS, NUM_WORDS), LENGTH // NUM_WORDS)
    like = topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(NUM_WORDS)])
    chains = {"num_warmup": args.draws, "num_samples": args.draws, "num_chains": 2}
    print("| Model | Cosine | NUTS topics | NUTS shares | SVI topics | SVI shares | Warned |")
    print("|---" * 7 + "|")
    for name, model in MODELS.items():
        cosines, covered, warned = [], [], 0
        for seed in range(args.corpora):
            corpus = model.simulate(like, seed)
            svi, nuts = model.fit(corpus), model.fit(corpus, method="nuts", **chains)
            cosines.append(match(svi.topic_word, nuts.topic_word)[1])
            covered.append(
                [x for f in (nuts, svi) for x in coverage(f, corpus.truth, 2 * args.draws)]
            )
            warned += not nuts.converged
            print(name, seed, cosines[-1], *covered[-1], nuts.stop_reason, file=sys.stderr)
        cells = [f"{np.mean(cosines):.3f}, {min(cosines):.3f}"]
        cells += [f"{share:.0%}" for share in np.mean(covered, 0)]
        print(f"| {name} | {' | '.join(cells)} | {warned} of {args.corpora} |", flush=True)

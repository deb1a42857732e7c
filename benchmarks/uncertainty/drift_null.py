"""Size, power and cost of compare's permutation test. See docs/compare.md."""

import argparse
import time

import jax
import numpy as np

import harness
import topica

LEVEL = 0.05
NUM_TOPICS, NUM_WORDS, LENGTH = 4, 200, 60
EVEN = np.full(NUM_TOPICS, 0.3)
UNEVEN = np.array([0.6, 0.2, 0.4, 0.2]), np.array([0.2, 0.6, 0.2, 0.4])
# Each corpus's Dirichlet prior on shares, and how much of topic 0 is replaced in B.
SCENARIOS = {
    "nothing differs": (EVEN, EVEN, 0.0),
    "prevalence differs": (*UNEVEN, 0.0),
    "a quarter of one topic is replaced": (EVEN, EVEN, 0.25),
}


def simulate(
    rng: np.random.Generator, topic_word: np.ndarray, alpha: np.ndarray, num_docs: int
) -> topica.Corpus:
    shares = rng.dirichlet(alpha, num_docs)
    counts = rng.multinomial(1 + rng.poisson(LENGTH, num_docs), shares @ topic_word)
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(NUM_WORDS)])


def study(name: str, args: argparse.Namespace) -> str:
    alpha_a, alpha_b, replaced = SCENARIOS[name]
    false_flags, any_false, caught, untested = [], [], [], 0
    for trial in range(args.pairs):
        rng = np.random.default_rng([list(SCENARIOS).index(name), trial])
        *rows, other = rng.dirichlet(np.full(NUM_WORDS, 0.05), NUM_TOPICS + 1)
        before, after = np.array(rows), np.array(rows)
        after[0] += replaced * (other - after[0])
        corpora = (
            simulate(rng, before, alpha_a, args.docs),
            simulate(rng, after, alpha_b, args.docs),
        )
        a, b = (
            topica.LDA(num_topics=NUM_TOPICS, seed=2 * trial + i).fit(corpus, progress=False)
            for i, corpus in enumerate(corpora)
        )
        drift = topica.compare(
            a,
            b,
            null="permutation",
            corpora=corpora,
            num_permutations=args.permutations,
            seed=trial,
        ).drift
        untested += NUM_TOPICS - drift["p_value"].count()
        drift = drift.dropna(subset="p_value")
        planted = topica.align_topics(a, (before, a.vocabulary)).similarity[:, 0].argmax()
        moved = (drift["topic_a"] == planted) & (replaced > 0)
        false_flags += (drift["p_value"][~moved] <= LEVEL).tolist()
        any_false.append(drift["drifted"][~moved].any())
        caught.append(drift["drifted"][moved].any())
    power = f"{np.mean(caught):.1%}" if replaced else "-"
    return (
        f"| {name} | {np.mean(false_flags):.1%} of {len(false_flags)} | {np.mean(any_false):.1%} "
        f"| {power} | {untested} of {NUM_TOPICS * args.pairs} |"
    )


def cost() -> str:
    """Call this first: its first fit is timed as cold."""
    corpus = topica.datasets.council().corpus
    early = corpus.metadata["year"] <= corpus.metadata["year"].median()
    corpora = corpus.subset(early), corpus.subset(~early)

    def seconds(seed: int) -> float:
        start = time.perf_counter()
        topica.LDA(num_topics=6, seed=seed).fit(corpus, progress=False)
        return time.perf_counter() - start

    first = seconds(0)
    later = float(np.median([seconds(seed) for seed in range(1, 6)]))
    a, b = (topica.LDA(num_topics=6, seed=1).fit(part, progress=False) for part in corpora)
    start = time.perf_counter()
    topica.compare(a, b, null="permutation", corpora=corpora, num_permutations=99)
    test = time.perf_counter() - start
    return (
        f"99 permutations of the council corpus took {test:.1f} s: "
        f"{test / first:.1f} cold fits ({first:.2f} s, compiling included), or {test / later:.1f} "
        f"fits from a fresh start on the compiled step ({later:.2f} s)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cost", "errors"])
    parser.add_argument("--pairs", type=int, default=40, help="pairs of corpora in each scenario")
    parser.add_argument("--docs", type=int, default=150, help="documents in each corpus")
    parser.add_argument("--permutations", type=int, default=19, help="for each pair")
    args = parser.parse_args()
    print(harness.describe_machine(), end="\n\n")
    if args.only != "errors":
        jax.config.update("jax_enable_compilation_cache", False)
        print(cost(), end="\n\n", flush=True)
    if args.only != "cost":
        print(f"| Scenario | Unchanged, p <= {LEVEL} | Any of those drifted | Caught | Untested |")
        print("|---" * 5 + "|")
        for name in SCENARIOS:
            print(study(name, args), flush=True)

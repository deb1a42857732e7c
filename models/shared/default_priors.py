"""The rules that set a prior which the user left out. They are no promise."""

import math

from topica import Docs


def default_eta(docs: Docs, num_topics: int, usual: float = 0.4) -> float:
    """Mean-field inference discounts each count by about a half, so 0.4 acts like a sampler's 0.01.

    A prior that weighs much against a topic's tokens kills the smaller topics, so it is cut for a
    large vocabulary and for a small corpus. Sizes are rounded, to share compiled code.
    """
    tokens = 2.0 ** round(math.log2(docs.num_docs)) * docs.typical_length / num_topics
    return min(usual, min(5000 * usual, max(tokens / 10, 0.02 * docs.num_words)) / docs.num_words)


def first_alpha(num_topics: int) -> float:
    """Where a learned document prior starts: broad, but not so heavy that it starves topics."""
    return min(1.0, 20 / num_topics)

"""Finding phrases in arrays of numbered tokens, and scoring new ones."""

import heapq
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from topica.corpus.text.splitters import Kind

MIN_NPMI = 0.5  # words that merely share one of 20 topics reach about 0.4
MIN_COUNT = 5
MIN_RATE = 5e-6  # in a large corpus, five uses would admit every passing pair of rare words
SAMPLE_CHARACTERS = 16_000_000  # a phrase at MIN_RATE is seen about 13 times in so much text
_MAX_CONNECTORS = 1000  # keeps a candidate's four parts within one int64


class PhraseMatcher:
    """A trie of phrases, walked for all positions at once."""

    def __init__(self, phrases: Sequence[Sequence[int]]) -> None:
        edges: dict[int, int] = {}
        ends = {}
        for number, phrase in enumerate(phrases):
            node = 0
            for term in phrase:
                node = edges.setdefault(node << 32 | term, len(edges) + 1)
            ends[node] = number
        self._keys = np.array(sorted(edges), np.int64)
        self._nodes = np.array([edges[key] for key in self._keys.tolist()], np.int64)
        self._phrase_at = np.full(len(edges) + 1, -1)
        self._phrase_at[list(ends)] = list(ends.values())
        # The last entry of each stands for all higher terms, which are in no phrase.
        self._first, self._second = np.zeros((2, max(map(max, phrases)) + 2), bool)
        self._first[[phrase[0] for phrase in phrases]] = True
        self._second[[phrase[1] for phrase in phrases]] = True

    def find(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts, lengths and numbers of the leftmost, longest matches that do not overlap.

        The last of `terms` must be in no phrase.
        """
        first, second = (table.take(terms, mode="clip") for table in (self._first, self._second))
        starts = np.flatnonzero(first[:-1] & second[1:])
        lengths, numbers = np.zeros((2, len(starts)), np.int64)
        active, nodes, depth = np.arange(len(starts)), np.zeros(len(starts), np.int64), 0
        while len(active):
            keys = nodes << 32 | terms[starts[active] + depth]
            edges = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
            exists, depth = self._keys[edges] == keys, depth + 1
            active, nodes = active[exists], self._nodes[edges[exists]]
            complete = self._phrase_at[nodes] >= 0
            lengths[active[complete]] = depth
            numbers[active[complete]] = self._phrase_at[nodes[complete]]

        starts, lengths, numbers = (x[lengths > 0] for x in (starts, lengths, numbers))
        stops, chosen = starts + lengths, np.ones(len(starts), bool)
        overlaps = np.flatnonzero(starts[1:] < np.maximum.accumulate(stops)[:-1]) + 1
        free_from = 0
        for i in np.union1d(overlaps - 1, overlaps).tolist():
            chosen[i] = starts[i] >= free_from
            free_from = stops[i] if chosen[i] else free_from
        return starts[chosen], lengths[chosen], numbers[chosen]


def min_count(num_tokens: int) -> float:
    return max(MIN_COUNT, MIN_RATE * num_tokens)


def collocations(
    batches: Sequence[np.ndarray], kinds: np.ndarray, totals: np.ndarray
) -> list[list[int]]:
    """The runs of two words, with up to two stop words between, that score as phrases.

    The score is normalised pointwise mutual information. For a run that occurs n times in N
    tokens, and whose ends occur a and b times, it is log(n N / (a b)) / log(N / n).
    """
    size = int(totals[kinds < Kind.PUNCTUATION].sum())
    least = min_count(size)
    words = np.flatnonzero((kinds <= Kind.KEPT) & (totals >= least))
    stops = np.flatnonzero((kinds == Kind.STOP) & (totals >= least))
    stops = stops[np.argsort(-totals[stops], kind="stable")[:_MAX_CONNECTORS]]
    if not len(words):
        return []
    word_rank, stop_rank = np.full(len(kinds), -1), np.zeros(len(kinds), np.int64)
    word_rank[words], stop_rank[stops] = np.arange(len(words)), 1 + np.arange(len(stops))
    shape = len(words), len(stops) + 1, len(stops) + 1, len(words)

    keys = []
    for ids in batches:
        connectors = stop_rank[ids]
        at = np.flatnonzero(connectors == 0)
        ranks = word_rank[ids[at]]
        pairs = np.flatnonzero((ranks[:-1] >= 0) & (ranks[1:] >= 0) & (np.diff(at) <= 3))
        left, right = at[pairs], at[pairs + 1]
        inner = connectors[left + 1], connectors[np.minimum(left + 2, right)]
        keys.append(np.ravel_multi_index((ranks[pairs], *inner, ranks[pairs + 1]), shape))
    runs, counts = np.unique(np.concatenate(keys), return_counts=True)
    runs, counts = runs[counts >= least], counts[counts >= least].astype(float)

    a, *inner_ranks, b = np.unravel_index(runs, shape)
    a, b = words[a], words[b]
    pmi = np.log(counts * size / totals[a] / totals[b])
    good = (pmi >= MIN_NPMI * np.log(size / counts)) & (a != b)
    parts = (x[good].tolist() for x in (a, *inner_ranks, b))
    return [
        [first, *(int(stops[rank - 1]) for rank in (i, j) if rank), last]
        for first, i, j, last in zip(*parts, strict=True)
    ]


class TextSample:
    """The texts with the lowest checksums, up to a size: the same in any order or batches."""

    def __init__(self, texts: Iterable[object] = ()) -> None:
        self._heap: list[tuple[int, str]] = []
        self._size, self._ceiling = 0, 2**32
        for text in texts:
            self.add(text)

    def add(self, text: object) -> None:
        if not isinstance(text, str) or not text:
            return
        text = text[:SAMPLE_CHARACTERS]
        if (checksum := zlib.crc32(text.encode(errors="replace"))) >= self._ceiling:
            return
        heapq.heappush(self._heap, (-checksum, text))
        self._size += len(text)
        while self._size > SAMPLE_CHARACTERS:
            negated, dropped = heapq.heappop(self._heap)
            self._size, self._ceiling = self._size - len(dropped), -negated

    @property
    def texts(self) -> list[str]:
        return [text for _, text in sorted(self._heap)]

"""Whatever is done to `corpus.metadata`, its rows stay with their documents or it is refused."""

import numpy as np
import pandas as pd
import pytest

from topica import Corpus

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")

SIZE = 12
TOWNS = pd.DataFrame({"town": list("abc"), "region": list("xyz")})
IDS = {
    "numbered": pd.RangeIndex(SIZE),
    "shuffled": pd.Index(np.random.default_rng(0).permutation(SIZE)),
    "gaps": pd.Index(range(0, 2 * SIZE, 2)),
    "named": pd.Index([f"d{i}" for i in range(SIZE)], name="post"),
    "pairs": pd.MultiIndex.from_product([range(SIZE // 2), ["a", "b"]], names=["n", "part"]),
}


def in_place(method, *args, **options):
    return lambda table: getattr(table, method)(*args, inplace=True, **options)


ALIGNED = {
    "sorted": lambda m: m.sort_values("day"),
    "sorted in place": in_place("sort_values", "day"),
    "sampled": lambda m: m.sample(frac=1, random_state=1),
    "assigned": lambda m: m.assign(day=m["day"] + 1),
    "joined": lambda m: m.sort_values("town").join(TOWNS.set_index("town"), on="town"),
    "left merge": lambda m: m.merge(TOWNS, on="town", how="left"),
    "merge with ids": lambda m: m.reset_index().merge(TOWNS, on="town", how="outer"),
    "new ids": lambda m: m.set_index("day"),
    "renumbered": lambda m: m.reset_index(drop=True),
}
REFUSED = {
    "outer merge": lambda m: m.merge(TOWNS, on="town", how="outer"),
    "merge that repeats": lambda m: m.merge(pd.concat([TOWNS] * 3), on="town"),
    "sorted without ids": lambda m: m.sort_values("day", ignore_index=True),
    "the same in place": in_place("sort_values", "day", ignore_index=True),
    "sorted under new ids": lambda m: m.sort_values("day").set_index("day"),
    "filtered": lambda m: m[m["day"] > 2],
    "filtered in place": in_place("query", "day > 2"),
}


def build(ids):
    """Document i has i + 1 tokens, and says so in its metadata."""
    rng = np.random.default_rng(1)
    columns = {"day": rng.permutation(SIZE), "town": rng.choice(list("abc"), SIZE)}
    table = pd.DataFrame(columns | {"size": np.arange(SIZE) + 1}, ids)
    return Corpus.from_matrix(table[["size"]].to_numpy(), ["oak"], table)


def edit(corpus, change):
    if (table := change(corpus.metadata)) is not None:
        corpus.metadata = table
    return corpus.metadata


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("change", ALIGNED)
def test_rows_are_put_back(ids, change):
    assert edit(build(IDS[ids]), ALIGNED[change])["size"].tolist() == list(range(1, SIZE + 1))


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("change", REFUSED)
def test_rows_that_cannot_be_matched_are_refused(ids, change):
    corpus = build(IDS[ids])
    with pytest.raises(ValueError, match=r"Keep the ids as the index"):
        edit(corpus, REFUSED[change])
    pd.testing.assert_frame_equal(corpus.metadata, build(IDS[ids]).metadata)


@pytest.mark.parametrize("seed", range(40))
def test_no_chain_of_edits_moves_a_row(seed):
    rng = np.random.default_rng(seed)
    corpus, changes = build(list(IDS.values())[seed % len(IDS)]), [*(ALIGNED | REFUSED).values()]
    for _ in range(3):
        table = corpus.metadata
        try:
            for i in rng.integers(len(changes), size=2):
                table = table if (changed := changes[i](table)) is None else changed
            corpus.metadata = table
        except (KeyError, NameError, ValueError):  # an edit may need a column that has gone
            pass
        try:
            sizes = corpus.metadata["size"]
        except ValueError:
            sizes = corpus.metadata["size"]
        assert sizes.tolist() == corpus.counts.sum(1).tolist()


def test_a_shuffled_frame_for_numbered_documents_could_mean_two_things():
    corpus, table = Corpus.from_texts(["oak", "elm"]), pd.DataFrame({"x": [5, 6]}, [1, 0])
    with pytest.raises(ValueError, match=r"by id, or .* by row"):
        corpus.metadata = table
    corpus.metadata = table.loc[corpus.metadata.index]
    assert corpus.metadata["x"].tolist() == [6, 5]


def test_edits_of_values_stay_and_reach_no_other_corpus():
    corpus = build(IDS["named"])
    part = corpus.trim()
    corpus.metadata["new"] = 1
    corpus.metadata.loc["d0", "day"] = 99
    assert corpus.subset([0]).metadata[["new", "day"]].to_numpy().tolist() == [[1, 99]]
    pd.testing.assert_frame_equal(part.metadata, build(IDS["named"]).metadata)

import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.spatial.distance import jensenshannon

from tests.analysis.planted import block_topics, changed_topics, draw, words
from topica.analysis import Manifest, align_topics, compare, coverage, record_fit
from topica.corpus import Corpus
from topica.fitted.topics import Topics

SAMPLE = Path(__file__).parents[1] / "samples" / "manifest_v1.json"


def wrap(topic_word, *args, **options):
    return Topics(topic_word, words(np.shape(topic_word)[1]), *args, **options)


def pairs(result):
    return dict(zip(result.aligned["topic_a"], result.aligned["topic_b"], strict=True))


def jitter(topic_word, seed, size=5000):
    rng = np.random.default_rng(seed)
    return wrap(rng.permutation(rng.multinomial(size, topic_word)))


@pytest.mark.parametrize("metric", ["cosine", "jensen-shannon", "jaccard", "manifests"])
def test_planted_changes_are_named(metric):
    a, b = map(wrap, changed_topics())
    if metric == "manifests":
        corpus = draw(a.topic_word, 5, 0)
        result = compare(record_fit(a, corpus, 25), record_fit(b, corpus, 25), baseline=0.9)
    else:
        result = compare(a, b, metric=metric, baseline=0.99)
    assert result.splits == {4: [3, 4]}
    assert result.merges == {5: [5, 6]}
    assert set(result.unmatched_a) - {5, 6} == {3}
    assert set(result.unmatched_b) - {3, 4} == {6}
    assert result.drift["drifted"].tolist() == [False, False, True, True, True]


def test_jensen_shannon_matches_scipy():
    a, b = np.random.default_rng(0).dirichlet(np.full(9, 0.3), (2, 3))
    expected = [[1 - jensenshannon(x, y, base=2) ** 2 for y in b] for x in a]
    found = align_topics(wrap(a), wrap(b), metric="jensen-shannon").similarity
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("seed", range(10))
def test_order_of_topics_and_words_and_sign_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(6, 40))
    rows, columns, signs = rng.permutation(6), rng.permutation(40), rng.choice([-1, 1], (6, 1))
    b = Topics((signs * a)[rows][:, columns], np.array(words(40))[columns], signed=True)
    result = compare(b, wrap(a, signed=True))
    assert pairs(result) == dict(enumerate(rows))
    np.testing.assert_allclose(result.drift["distance"], 0, atol=1e-12)
    assert result.drift["drifted"].tolist() == [None] * 6


@pytest.mark.parametrize("seed", range(10))
def test_swapping_the_fits_swaps_splits_and_merges(seed):
    rng = np.random.default_rng(seed)
    a, b = (wrap(rng.dirichlet(np.full(8, 0.3), k)) for k in (4, 7))
    forth, back = align_topics(a, b), align_topics(b, a)
    assert pairs(forth) == {j: i for i, j in pairs(back).items()}
    assert (forth.splits, forth.merges) == (back.merges, back.splits)


def test_correlated_topics_are_not_splits():
    t = block_topics(6)
    alike = 0.6 * t[5] + 0.4 * t[:5]
    for a, b in (alike, alike), (alike[[0, 0, 1]], alike[[0, 0, 1]]), (alike[:3], alike):
        result = compare(wrap(a), jitter(b, 0))
        assert (result.splits, result.merges, result.unmatched_a) == ({}, {}, [])


def test_a_good_pair_is_not_traded_for_two_poor_ones():
    a, b = wrap([[1, 0, 0], [0, 1, 0]]), wrap([[0.8, 0.6, 0], [0.6, 0, 0.8]])
    result = align_topics(a, b, threshold=0.7)
    assert (pairs(result), result.unmatched_a, result.unmatched_b) == ({0: 0}, [1], [1])


def test_near_misses_are_listed_but_not_paired():
    result = compare(wrap([[1, 0]]), wrap([[0.6, 0.8]]), threshold=0.65, baseline=0.9)
    assert result.aligned.empty
    assert result.near_misses.to_numpy().tolist() == [[0, 0, pytest.approx(0.6)]]
    assert "Near misses" in result.render()


def test_words_are_matched_by_name():
    a, b = ([[1, 1, 1]], ["oak", "elm", "ash"]), ([[1, 1, 1]], ["elm", "yew", "oak"])
    assert align_topics(a, b).similarity[0, 0] == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="share no word"):
        align_topics(a, ([[1]], ["cod"]))


def test_the_floor_is_the_worst_self_match():
    truth = block_topics(3)
    a, made = wrap(truth), {}
    result = compare(a, a, refit=lambda s: made.setdefault(s, jitter(truth, s)), n_reseed=4)
    assert len(made) == 4
    worst = np.min([align_topics(a, fit).similarity.max(1) for fit in made.values()], axis=0)
    np.testing.assert_allclose(result.drift["floor"], worst)


def test_another_reseed_trips_the_band_once_in_n_plus_one():
    truth, flags = block_topics(10), []
    for trial in range(40):
        a, b, *reseeds = (jitter(truth, 10 * trial + i, 500) for i in range(6))
        flags += compare(a, b, reseed_fits=reseeds).drift["drifted"].tolist()
    assert np.mean(flags) == pytest.approx(1 / 5, abs=0.06)


def test_a_weak_reseed_null_warns():
    truth = block_topics(2)
    a, b = wrap(truth, np.ones((3, 2))), wrap(truth, np.ones((4, 2)))
    with pytest.warns(UserWarning, match="identical"):
        assert not compare(a, a, reseed_fits=[a, a]).drift["drifted"].any()
    with pytest.warns(UserWarning, match="different corpora"):
        compare(a, b, reseed_fits=[jitter(truth, 0)])


def test_prevalence_shift_follows_the_matching():
    truth = block_topics(2)
    shift = compare(wrap(truth, [[0.7, 0.3]]), wrap(truth[::-1], [[0.6, 0.4]])).prevalence_shift
    np.testing.assert_allclose(shift["shift"], [-0.3, 0.3])
    assert shift["se"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": 0.5, "reseed_fits": []}, "one null"),
        ({"reseed_fits": []}, "1 or more"),
        ({"n_reseed": 3}, "refit="),
        ({"refit": 3}, "function"),
        ({"refit": lambda seed: None}, "refit returns"),
        ({"null": "bootstrap"}, "unknown"),
        ({"null": "permutation"}, "topica fit"),
        ({"corpora": ()}, "permutation"),
        ({"threshold": 30}, "0 to 1"),
        ({"baseline": np.nan}, "0 to 1"),
        ({"metric": "euclid"}, "jaccard"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(wrap([[1, 2]]), wrap([[1, 2]]), **options)


def test_coverage_and_redundancy():
    t = block_topics(5)
    result = coverage(wrap(t[[1, 0, 0, 4]]), wrap(t[:3]))
    assert (result.coverage, result.redundancy) == (pytest.approx(2 / 3), 1 / 4)
    assert result.table["covered"].tolist() == [True, True, False]
    assert {result.table["topic"][0], *result.table["repeats"][0]} == {1, 2}


@pytest.mark.parametrize(
    "word",
    ["<script>x</script>", "a|b", "[x](y)", "**b**", "_i_", "`c`", "&amp;", "a\\|b", "~~s~~", "猫"],
)
def test_words_and_names_stay_text_in_cards(word):
    fit = Topics([[2, 1]], [word, "line\nbreak"], topic_names=[word])
    corpus = Corpus.from_matrix([[1, 1]], ["oak", "elm"])
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for card in compare(fit, fit), record_fit(fit, corpus, 2):
        for page in card.render(), markdown.render(card.to_markdown()):
            cells = re.findall(r"<td>([^<]*)</td>", page)
            assert any(unescape(cell).endswith(f"{word}, line\\nbreak") for cell in cells)
            assert "<script" not in page


@pytest.fixture
def recorded():
    topics = block_topics(3)
    return wrap(topics, [[0.5, 0.3, 0.2]]), draw(topics, 5, 0)


def test_a_manifest_survives_saving(recorded, tmp_path):
    manifest = record_fit(*recorded, topic_words_n=25)
    manifest.save(tmp_path / "fit.json")
    assert Manifest.load(tmp_path / "fit.json") == manifest
    assert manifest.prevalence == [0.5, 0.3, 0.2]
    assert manifest.corpus["num_tokens"] == recorded[1].counts.sum()


def test_a_manifest_holds_no_words_unless_asked(recorded):
    fit, corpus = recorded
    fit._provenance = {"settings": {"keywords": {"first": ["w1"]}, "eta": 0.1}}
    assert not re.search(r"w\d", record_fit(fit, corpus).to_json())
    assert record_fit(fit, corpus, 5).settings == fit._provenance["settings"]
    fit._provenance["corpus"] = "another"
    with pytest.raises(ValueError, match="not the corpus"):
        record_fit(fit, corpus)


def test_manifests_compare_on_their_common_words(recorded):
    with pytest.warns(UserWarning, match="top 10 of each"):
        result = compare(record_fit(*recorded, 10), record_fit(*recorded, 25))
    assert result.aligned["similarity"].tolist() == [1, 1, 1]
    assert result.prevalence_shift["se"].isna().all()


def test_what_manifests_cannot_do_is_refused(recorded):
    full = record_fit(*recorded, 25)
    with pytest.raises(ValueError, match="no top words"):
        compare(full, record_fit(*recorded))
    with pytest.raises(TypeError, match="live fit"):
        compare(recorded[0], full)
    with pytest.raises(ValueError, match="baseline="):
        compare(full, full, refit=lambda seed: recorded[0])


def test_the_version_1_sample_loads():
    sample = Manifest.load(SAMPLE)
    assert (sample.num_topics, sample.corpus["num_docs"]) == (3, 60)
    assert sample.to_json() == SAMPLE.read_text(encoding="utf-8")
    assert pairs(compare(sample, sample)) == {0: 0, 1: 1, 2: 2}


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"format": 1},
        {"top_words": [["a"]]},
        {"prevalence": "x"},
        {"corpus": {}},
        {},
    ],
)
def test_a_damaged_manifest_is_refused(recorded, tmp_path, change):
    text = json.dumps(json.loads(record_fit(*recorded, 5).to_json()) | change)
    (tmp_path / "fit.json").write_text(text if change else text[:50])
    with pytest.raises(ValueError, match="manifest"):
        Manifest.load(tmp_path / "fit.json")

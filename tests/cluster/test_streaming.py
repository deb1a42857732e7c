"""Fits that see a block of documents at a time."""

import numpy as np
import pytest

import topica
from topica.corpus.storage.mapped import MappedCounts
from topica.inference.init import strategies


@pytest.fixture(scope="module")
def council():
    return topica.datasets.council(900)


def recovered(council, fit):
    planted = topica.Topics(council.topic_word, council.corpus.vocabulary)
    return topica.align_topics(planted, fit, threshold=0).aligned


@pytest.mark.parametrize("model", [topica.LDA(6), topica.DMR(6, prevalence="~ party")], ids=repr)
def test_a_fit_from_disk_reads_blocks_and_finds_the_truth(council, tmp_path, monkeypatch, model):
    disk, sizes = topica.DiskCorpus.write(council.corpus, tmp_path / "corpus"), []
    plain = MappedCounts.__getitem__
    monkeypatch.setattr(
        MappedCounts, "__getitem__", lambda x, r: sizes.append(len(r)) or plain(x, r)
    )
    monkeypatch.setattr(strategies, "SAMPLE_NONZEROS", council.corpus.counts.nnz // 2)
    fit = model.fit(disk, batch_size=90, tol=1e-3)
    assert fit.converged and max(sizes) < 450 and "counts" not in vars(disk)
    pairs = recovered(council, fit)
    assert pairs["similarity"].min() > 0.97
    assert isinstance(fit.doc_topic, np.memmap)
    assert np.abs(fit.doc_topic[:, pairs["topic_b"]] - council.doc_topic).mean() < 0.06
    fit.save(tmp_path / "fit.topica")
    np.testing.assert_array_equal(topica.load(tmp_path / "fit.topica").doc_topic, fit.doc_topic)


def test_a_small_corpus_on_disk_gives_the_fit_in_memory(council, tmp_path):
    disk = topica.DiskCorpus.write(council.corpus, tmp_path / "corpus")
    a, b = (topica.LDA(6).fit(corpus) for corpus in (disk, council.corpus))
    np.testing.assert_array_equal(a.doc_topic, b.doc_topic)


def test_partial_fit_learns_from_new_documents_and_counts_them_once(council, tmp_path):
    first = topica.OnlineLDA(6).fit(council.corpus.subset(slice(100)))
    before = first.topic_word.copy()
    first.topic_names = list("abcdef")
    first.save(tmp_path / "fit.topica")
    fit = topica.load(tmp_path / "fit.topica")
    for start in range(100, 900, 100):
        fit = fit.partial_fit(council.documents["text"][start : start + 100])
    assert fit.topic_names == list("abcdef") and list(fit.doc_ids) == list(range(800, 900))
    np.testing.assert_array_equal(first.topic_word, before)
    old, new = (recovered(council, x) for x in (first, fit))
    assert new["similarity"].mean() > max(0.98, old["similarity"].mean())
    assert new["topic_b"].equals(old["topic_b"])
    # The posterior's weight trails the tokens seen, and never passes them.
    weight = fit._record.factors["topic_word"].concentration.sum() - 0.4 * fit.topic_word.size
    assert 0.6 < weight / council.corpus.counts.sum() < 1.02
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="no word"):
        fit.partial_fit(["zzz"])

    short = fit.partial_fit([" ".join(t.split()[:8]) for t in council.documents["text"][:100]])
    assert short.estimates["alpha"].max() < 0.1 < fit.estimates["alpha"].min()  # now bounded
    assert recovered(council, short)["similarity"].mean() > 0.97

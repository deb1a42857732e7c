"""Intrusion tasks, coding sheets and the residual check."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import binomtest

import topica
from topica import Corpus, Topics


def options(key):
    return key.filter(like="option_").to_numpy().tolist()


def test_a_word_task_has_five_top_words_and_another_topics_word(planted):
    sheet, key = topica.intrusion_tasks(planted, n=3)
    assert list(sheet.columns) == ["task", *(f"option_{i}" for i in range(1, 7)), "answer"]
    assert options(sheet) == options(key) and list(sheet["task"]) == list(range(1, 19))
    assert not key["topic"].is_monotonic_increasing and key["intruder"].nunique() > 3
    intruders = set()
    for task, words in zip(key.itertuples(), options(key), strict=True):
        intruder, own = words.pop(task.intruder - 1), planted.topic_word[task.topic]
        assert set(words) == set(planted.top_words(5)[task.topic])
        assert own[planted.vocabulary.index(intruder)] <= np.median(own)
        assert any(intruder in top for top in planted.top_words(10))
        intruders.add((task.topic, intruder))
    assert len(intruders) == 18
    assert topica.intrusion_tasks(planted, n=3).key.equals(key)
    assert not topica.intrusion_tasks(planted, n=3, seed=1).key.equals(key)


def test_a_topic_task_has_a_documents_three_topics_and_a_small_one(planted, data):
    sheet, key = topica.intrusion_tasks(
        planted, data.corpus, kind="topic", topics=[1, "parks"], n=2
    )
    assert list(sheet["text"]) == list(data.corpus.texts[key["id"]])
    assert not {"id", "topic", "name", "intruder"} & set(sheet) and sorted(key["topic"]) == [
        1,
        1,
        2,
        2,
    ]
    labels = [", ".join(top) for top in planted.top_words(8)]
    for task, shown in zip(key.itertuples(), options(key), strict=True):
        shares = planted.doc_table().loc[task.id].to_numpy()[list(map(labels.index, shown))]
        assert shares.argmin() == task.intruder - 1
        assert shares.max() == planted.doc_table().loc[task.id].max()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_filled_sheets_are_scored(planted, tmp_path, suffix):
    read = pd.read_csv if suffix == ".csv" else pd.read_excel
    for name, table in topica.intrusion_tasks(planted, n=2)._asdict().items():
        topica.export(table, tmp_path / f"{name}{suffix}")
    sheet, key = (read(tmp_path / f"{name}{suffix}") for name in ("sheet", "key"))
    words = [row[i - 1].upper() for row, i in zip(options(key), key["intruder"], strict=True)]
    # The second coder misses topic 0's intruders, and skips topic 5's tasks.
    numbers = key["intruder"].mask(key["topic"] == 0, key["intruder"] % 6 + 1)
    coders = [
        sheet.assign(answer=words),
        sheet.assign(answer=numbers.mask(key["topic"] == 5))[::-1],
    ]
    table = topica.score_intrusion(key, coders)
    assert list(table["name"]) == [*planted.topic_names, "all topics"]
    assert list(table["answered"]) == [4, 4, 4, 4, 4, 2, 22]
    assert list(table["precision"]) == [0.5, 1, 1, 1, 1, 1, 20 / 22]
    wilson = binomtest(20, 22).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        table.iloc[-1][["lower", "upper", "chance"]].tolist(), [*wilson, 1 / 6]
    )


def test_bad_tasks_and_answers(planted, data):
    sheet, key = topica.intrusion_tasks(planted)
    for answers, message in (sheet, "No task has"), ({1: 7}, "task 1, 7"), ({99: 1}, "no tasks 99"):
        with pytest.raises(ValueError, match=message):
            topica.score_intrusion(key, answers)
    with pytest.raises(ValueError, match="second table"):
        topica.score_intrusion(sheet, {1: 1})
    with pytest.raises(ValueError, match="give the corpus"):
        topica.intrusion_tasks(planted, kind="topic")
    with pytest.raises(ValueError, match="shows 4 topics"):
        topica.intrusion_tasks(planted.merge_topics([[0, 1, 2, 3]]), data.corpus, kind="topic")
    with pytest.warns(UserWarning, match="Topics 0 get under 500"):
        topica.intrusion_tasks(planted, topics=[0], n=500)


def test_a_coding_sheet_covers_the_range_and_hides_the_shares(planted, data):
    sheet, key = topica.coding_sheet(planted, data.corpus, ["parks", 0], n=9, strata=3)
    assert list(sheet.columns) == ["task", "name", "text", "code"]
    assert list(sheet["text"]) == list(data.corpus.texts[key["id"]])
    for name, own in key.groupby("name"):
        shares = planted.doc_table()[name]
        assert list(own["share"]) == list(shares[own["id"]]) and own["id"].nunique() == 9
        thirds = pd.cut(shares, 3, labels=False)
        assert list(own["stratum"]) == list(thirds[own["id"]])
        assert (
            own["stratum"].value_counts()
            >= thirds.value_counts().clip(upper=3)[own["stratum"].value_counts().index]
        ).all()
        assert own["weight"].sum() == pytest.approx(len(shares))
    with pytest.raises(ValueError, match="cannot cover 5 strata"):
        topica.coding_sheet(planted, data.corpus, n=3)


def test_a_sheets_text_stays_text_in_excel(marked, tmp_path):
    sheets = topica.coding_sheet(*marked, n=4, strata=2)
    topica.export(sheets._asdict(), tmp_path / "coding.xlsx")
    cells = [
        x for sheet in openpyxl.load_workbook(tmp_path / "coding.xlsx") for r in sheet for x in r
    ]
    assert {"=1+1", "=A1"} <= {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}


def test_residuals_show_a_missing_topic_and_pass_the_right_number():
    rng, words = np.random.default_rng(0), [f"word{j}" for j in range(300)]
    topics, shares = rng.dirichlet(np.full(300, 0.1), 6), rng.dirichlet(np.full(6, 0.3), 400)
    corpus = Corpus.from_matrix(rng.multinomial(100, shares @ topics), words)
    right = topica.check_residuals(topica.LDA(6).fit(corpus, method="svi"), corpus)
    assert right["dispersion"] == pytest.approx(1, abs=0.06) and right["p_value"] > 0.05

    fewer = Topics(topics, words, shares).merge_topics([[0, 1]])
    wrong = topica.check_residuals(fewer, corpus)
    assert wrong["dispersion"] > 1.08 and wrong["singular_value_ratio"] > 1.5
    assert wrong["p_value"] == 1 / 40
    lost = topics[:2, [words.index(word) for word in wrong["words"].split(", ")]].sum(1)
    assert lost.max() > 0.15 > 0.02 > lost.min()
    with pytest.raises(ValueError, match="other words"):
        topica.check_residuals(fewer, Corpus.from_matrix(corpus.counts, words[::-1]))

"""Files as other programs write them. Each is read alike in memory and onto disk."""

import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from topica import Corpus, DiskCorpus

TEXTS = ["Oak and elm", "Cod, eel", "Ash"]
COUNTS, WORDS = [[2, 0, 1], [0, 3, 0]], ["oak", "elm", "ash"]
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "columns.json": lambda frame, path: frame.to_json(path),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture
def read(tmp_path):
    """The corpus, with just the one warning that is expected, if any."""

    def read(name, content=None, warns=None, **options):
        if content is not None:
            (tmp_path / name).write_text(content, "utf-8")
        with warnings.catch_warnings(action="error"):
            if warns:
                with pytest.warns(UserWarning, match=warns):
                    corpus = Corpus.from_file(tmp_path / name, **options)
            else:
                corpus = Corpus.from_file(tmp_path / name, **options)
        with warnings.catch_warnings(action="ignore"):
            folder = tmp_path / f"corpus{len(list(tmp_path.iterdir()))}"
            stored = DiskCorpus.build(tmp_path / name, folder, **options)
        assert stored._fingerprint() == corpus._fingerprint()
        pd.testing.assert_frame_equal(stored.metadata, corpus.metadata, check_index_type=False)
        return corpus

    return read


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_types(read, tmp_path, name):
    written = {
        "text": [*TEXTS, "NA"],
        "age": ["31", "NA", "45", "50"],
        "share": ["0.5", "1.25", "2", "3"],
        "member": ["TRUE", "false", "true", "true"],
        "zip": ["02139", "10001", "10002", "10003"],
        "iso": ["2024-03-01", "2024-12-31", "2025-01-02", "2025-01-03"],
        "slashes": ["2024/03/01", "2024/12/31", "2025/01/02", "2025/01/03"],
        "words": ["1 Mar 2024", "31 Dec 2024", "2 Jan 2025", "3 Jan 2025"],
        "day_first": ["01/03/2024", "31/12/2024", "02/01/2025", "03/01/2025"],
        "digits": [20240301, 20241231, 20250102, 20250103],
        "serial": [45352, 45657, 45659, 45660],
        "seconds": [1709251200, 1735603200, 1735776000, 1735862400],
    }
    WRITERS[name](pd.DataFrame(written), tmp_path / name)
    dates = {"digits": "%Y%m%d", "serial": "excel", "seconds": "unix"}
    corpus = read(name, warns="Left out 1 of 4", dates=dates)
    days = pd.to_datetime(written["iso"][:3]).as_unit("us")
    expected = {"age": [31, np.nan, 45], "share": [0.5, 1.25, 2], "member": [True, False, True]}
    expected |= {"zip": written["zip"][:3], **dict.fromkeys(list(written)[5:], days)}
    pd.testing.assert_frame_equal(corpus.metadata, pd.DataFrame(expected), check_index_type=False)
    assert corpus.dropped["reason"].tolist() == ["missing text"]


@pytest.mark.parametrize(
    ("cells", "advice", "format"),
    [
        (["01/03/2024", "02/03/2024"], "could be '%d/%m/%Y' or '%m/%d/%Y'", "%d/%m/%Y"),
        (["01.03.24", "02.03.24"], "give their format", "%d.%m.%y"),
        (["20240301", "20240302"], "dates={'date': '%Y%m%d'}", "%Y%m%d"),
        (["45352", "45353"], "dates={'date': 'excel'}", "excel"),
    ],
)
def test_ambiguous_dates_need_their_format(read, cells, advice, format):
    content = f"date,text\n{cells[0]},oak\n{cells[1]},elm\n"
    assert read("a.csv", content, advice).metadata["date"].dtype.kind != "M"
    assert read("a.csv", dates={"date": None}).metadata["date"].astype(str).tolist() == cells
    dated = read("a.csv", dates={"date": format}).metadata["date"]
    assert dated.dt.strftime("%Y-%m-%d").tolist() == ["2024-03-01", "2024-03-02"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "further",
    [
        [["Response ID", "Your age?", "Why?"], ['{"ImportId":"_recordId"}', "{}", "{}"]],
        [["", "Response", "Open-Ended Response"]],
    ],
)
def test_a_survey_exports_further_headers_are_skipped(read, tmp_path, name, further):
    rows = further + [[f"R_{i}", 30 + i, text] for i, text in enumerate(TEXTS)]
    WRITERS[name](pd.DataFrame(rows, columns=["ResponseId", "age", "Q1"]), tmp_path / name)
    told = read(name, text="Q1", skip_rows=range(1, len(further) + 1))
    for corpus in read(name, warns="further header rows", text="Q1"), told:
        assert corpus.texts.tolist() == TEXTS and corpus.metadata["age"].tolist() == [30, 31, 32]


def test_an_unknown_second_header_is_pointed_out(read):
    content = "age,text\nYour age,Your reasons\n" + "".join(f"{i},w{i}x\n" for i in range(5))
    assert len(read("a.csv", content, r"skip_rows=\[1\]")) == 6


@pytest.mark.parametrize("end", ["\n", "\t\r\n"])
def test_an_unquoted_tab_file_keeps_every_row(read, end):
    texts = ['"Oak first, he said', "Elm", 'A 12" ash', '"Fir": a study']
    content = "id\ttext\n" + "".join(f"{i}\t{text}{end}" for i, text in enumerate(texts))
    assert read("a.txt", content, id="id").texts.tolist() == texts


def test_a_quoted_tab_file_keeps_its_line_breaks(read):
    texts = ['"Oak"\tand\nelm', "Ash"]
    content = pd.DataFrame({"x": [1, 2], "text": texts}).to_csv(sep="\t", index=False)
    assert read("a.tsv", content).texts.tolist() == texts


def test_files_without_a_header(read):
    lines = "".join(f"{text}\n" for text in TEXTS)
    assert read("a.txt", lines, "each line was read as a document").texts.tolist() == TEXTS
    assert read("a.txt", columns=["text"]).texts.tolist() == TEXTS
    rows = "".join(f"d{i}\t{2020 + i}\t{text}\n" for i, text in enumerate(TEXTS))
    assert read("b.txt", rows, "MALLET").texts.tolist() == TEXTS
    corpus = read("b.tsv", rows, columns=["post", "year", "text"], id="post")
    assert corpus.metadata["year"].to_dict() == {"d0": 2020, "d1": 2021, "d2": 2022}
    with pytest.raises(ValueError, match="columns="):
        read("b.tsv")


@pytest.mark.parametrize(
    "value",
    [
        TEXTS,
        {"text": TEXTS},
        [{"text": text, "metrics": {"likes": [1, 2]}} for text in TEXTS],
        {"data": [{"Text": text} for text in TEXTS], "meta": {"count": 3}},
    ],
)
def test_json_of_any_usual_shape(read, value):
    assert read("a.json", json.dumps(value, indent=1)).texts.tolist() == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.ldac", "2 0:2 2:1\n1 1:3\n", "a.ldac.vocab"),
        ("a.dat", "2 2:1 0:2\r\n1 1:3\r\n", "vocab.txt"),
        ("docword.a.txt", "2\n3\n3\n1 1 2\n1 3 1\n2 2 3\n", "vocab.a.txt"),
    ],
)
def test_counts_with_their_words_beside_them(read, tmp_path, name, content, words):
    with pytest.raises(ValueError, match="vocabulary="):
        read(name, content)
    (tmp_path / words).write_text("oak\nelm\nash\n")
    corpus = read(name)
    assert corpus.counts.toarray().tolist() == COUNTS and corpus.vocabulary == WORDS


@pytest.mark.parametrize("matrix", [COUNTS, np.transpose(COUNTS)])
def test_matrix_market_either_way_round(read, tmp_path, matrix):
    with gzip.open(tmp_path / "a.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(matrix))
    corpus = read("a.mtx.gz", vocabulary=[word.encode() for word in WORDS])
    assert corpus.counts.toarray().tolist() == COUNTS and corpus.vocabulary == WORDS


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.ldac", "2 0:2 3:1\n", {"vocabulary": WORDS}, "counts from 0"),
        ("a.ldac", "1 0:2\n3 0:2 1:1\n", {"vocabulary": WORDS}, "line 2"),
        ("a.ldac", "1 0:2\n", {"vocabulary": WORDS, "stem": True}, "stem= does not apply"),
        ("a.uci", "2\n3\n3\n1 1 2\n", {"vocabulary": WORDS}, "1 entries"),
        ("a.uci", "2\n3\n1\n0 1 2\n", {"vocabulary": WORDS}, "from 1"),
        ("a.uci", "2\n4\n1\n1 1 2\n", {"vocabulary": WORDS}, "4 words"),
        ("a.csv", "day,text\n2024-13-01,oak", {"dates": {"day": "%Y-%m-%d"}}, "'2024-13-01'"),
        ("a.csv", "day,text\n1,oak", {"dates": {"date": "excel"}}, "not a column"),
        ("a.csv", "day,text\n1,oak", {"dates": {"day": "dd/mm/yyyy"}}, "such as '%d/%m/%Y'"),
        ("a.csv", "1,oak\n2,elm", {"columns": ["a", "b", "text"]}, "fields"),
        ("a.csv", "day,text\n1,oak", {"columns": ["day", "text"]}, "skip_rows=1"),
        ("a.csv", "text\noak", {"skip_rows": [-1]}, "counted from 0"),
        ("a.json", '["oak"]', {"skip_rows": 1}, "does not apply"),
        ("a.json", '[{"text": "oak"},\n{"text"]', {}, "line 2"),
    ],
)
def test_mistakes_name_their_cause(read, name, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(name, content, **options)

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from topica import Corpus

pytestmark = pytest.mark.filterwarnings("ignore:Took line", "ignore:.* texts repeat")

CLEAN = 'id,x,body\n007,1.5,"café, oak"\n008,-2,Nan\n'
FRAME = pd.DataFrame({"id": ["007", "008"], "x": [1.5, -2], "body": ["café, oak", "Nan"]})


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", text="body", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Corpus.from_file(tmp_path / name, text, **options)

    return read


def assert_clean(corpus):
    assert corpus.vocabulary == ["café", "nan", "oak"]
    assert corpus.counts.toarray().tolist() == [[1, 0, 1], [0, 1, 0]]
    assert corpus.metadata.to_dict() == {"x": {"007": 1.5, "008": -2}}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Survey, spring 2024\n\n" + CLEAN,
        "Body,,\n" + CLEAN,
        CLEAN.replace("id,x,body", " ID, x ,Body "),
        "sep=;\nid;x;body\n007;1,5;café, oak\n008;-2;Nan",
        "id\tx\tbody\n007\t1.5\tcafé, oak\n008\t-2\tNan",
    ],
)
def test_csv_as_people_save_it(read, content):
    assert_clean(read(content, id="id"))


def test_other_formats(read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), "a.CSV.gz", id="id"))
    assert_clean(read(CLEAN.encode("cp1252"), id="id", encoding="cp1252"))
    assert_clean(read(FRAME.to_json(orient="records", lines=True) + "\n", "a.jsonl", id="id"))
    assert_clean(read(FRAME.to_parquet(), "a.parquet", id="id"))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Survey"
    with pytest.warns(UserWarning, match="line 3 as the header.*'Survey'"):
        assert_clean(Corpus.from_file(tmp_path / "a.xlsx", "body", "id"))


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME[:1].to_excel(book, sheet_name="Old", index=False)
        FRAME.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(ValueError, match="sheet="):
        Corpus.from_file(tmp_path / "a.xlsx", "body")
    assert_clean(Corpus.from_file(tmp_path / "a.xlsx", "body", "id", sheet="New"))
    assert_clean(Corpus.from_file(tmp_path / "a.xlsx", "body", "id", sheet=1))


def test_folder(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in "007.txt", "sub/b.TXT", "._007.txt", "c.pdf":
        (tmp_path / name).write_text("\ufeffoak", "utf-8")
    with pytest.warns(UserWarning, match=r"Skipped 1.*c\.pdf"):
        corpus = Corpus.from_file(tmp_path)
    assert corpus.metadata.folder.to_dict() == {"007": ".", "sub/b": "sub"}


def test_one_column_keeps_its_commas(read):
    assert read('body\noak, elm; ash\n"fir,\nyew"\n').texts.tolist() == [
        "oak, elm; ash",
        "fir,\nyew",
    ]


def test_very_long_field(read):
    limit = csv.field_size_limit()
    assert read("x,body\n1," + "oak " * 50_000).counts.sum() == 50_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "", "NA"], {}, [1, np.nan, np.nan]),
        (["1.234,5", "0,25"], {}, [1234.5, 0.25]),
        (["1,234.5", "1e3"], {}, [1234.5, 1000.0]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["02139", "10001"], {}, ["02139", "10001"]),
        (["TRUE", "false"], {}, [True, False]),
        (["Blue ", ""], {}, ["Blue", None]),
        (["2021-03-04", ""], {}, pd.to_datetime(["2021-03-04", None])),
    ],
)
def test_metadata_types(read, cells, options, values):
    column = read("x;body\n" + "".join(f"{cell};oak\n" for cell in cells), **options).metadata.x
    pd.testing.assert_series_equal(column, pd.Series(values, name="x"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "unknown"], "because of 'unknown'"),
        (["NA", "ZA"], "'NA', which was kept"),
        (["2021-02-30"], "impossible"),
        (["03/04/2021", "4 March 2021"], "year-month-day"),
        (["$1200", "15%"], "mostly numbers"),
    ],
)
def test_doubtful_metadata_stays_text_with_a_warning(read, cells, message):
    with pytest.warns(UserWarning, match=message):
        corpus = read("x,body\n" + "".join(f"{cell},oak\n" for cell in cells))
    assert corpus.metadata.x.tolist() == cells


def test_ids_are_numbers_only_if_none_changes(read):
    assert read("k,body\n1,oak\n20,elm", id="k").metadata.index.tolist() == [1, 20]
    assert read("k,body\n1.1,oak\n1.10,elm", id="k").metadata.index.tolist() == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("cp1252"), "a.csv", "encoding="),
        (CLEAN.encode("utf-16"), "a.csv", "encoding="),
        ("x,body\n1,oak".encode("utf-16-le"), "a.csv", "encoding="),
        ("", "a.csv", "empty"),
        ("x,body\n", "a.csv", "no rows"),
        ("x;text\n1;oak", "a.csv", "'x', 'text'"),
        ("kind,text\nbody,oak\nhead,elm", "a.csv", "'kind', 'text'"),
        ("body,x\noak,1\nelm, ash,2", "a.csv", "line 3 has 3 fields"),
        ('x,body\n1,"oak\n2,elm\n', "a.csv", "line 2.*quotation"),
        ("x,x,body\n1,2,oak", "a.csv", "named 'x'"),
        (CLEAN + CLEAN, "a.csv", "line 4 repeats the header"),
        ("x;body\n1.234;oak", "a.csv", "'1.234'.*decimal="),
        (gzip.compress(CLEAN.encode())[:-12], "a.csv.gz", r"a\.csv\.gz"),
        ('{"body": "oak"}\n{"body"', "a.jsonl", "line 2"),
        (CLEAN, "a.xlsx", "not an Excel"),
        (CLEAN, "a.parquet", r"a\.parquet"),
        (CLEAN, "a.pdf", "format is unknown"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_files_name_the_cause(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_missing_file(tmp_path):
    with pytest.raises(ValueError, match="no file or folder"):
        Corpus.from_file(tmp_path / "absent.csv")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_stems_of_survey_answers_agree_with_r_stm(data_dir):
    corpus = Corpus.from_file(data_dir / "gadarian" / "docs.csv", stem=True)
    assert len(corpus) + len(corpus.dropped) == 341
    reference = (data_dir / "gadarian" / "vocab.txt").read_text("utf-8").split()
    commonest = np.argsort(-corpus.counts.sum(0))[:50]
    assert sum(corpus.vocabulary[i] in reference for i in commonest) >= 48

"""Effects as a journal prints them, and tables that a TeX engine accepts."""

import re
import shutil
import subprocess
from html import unescape

import numpy as np
import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import topica

pytestmark = pytest.mark.filterwarnings("ignore:.*(shrunk|point est)")
NAMES = ["Labor & the law", r"50% of $5_{x} \input{y} #1 [a] ~^", "=1+1 <b>|*a*"]


def study(num_topics, formula="~ party + income + s(year, df=4)", **options):
    rng, size = np.random.default_rng(0), 1200
    about = pd.DataFrame(
        {
            "party": rng.choice(["Blue", "Green & Red"], size),
            "income": rng.normal(5e4, 1e4, size),
            "year": rng.integers(1990, 2020, size),
            "speech": np.arange(size) // 40,
        }
    )
    shares = rng.dirichlet(np.ones(num_topics), size)
    shares[:, 0] += 0.2 * (about["party"] != "Blue")
    others = [f"Treaties and relations with foreign governments {k}" for k in range(3, num_topics)]
    words = rng.random((num_topics, 50)) ** 9, [f"united_states_{j}" for j in range(50)]
    fit = topica.Topics(*words, shares, metadata=about, topic_names=NAMES + others)
    return topica.estimate_effect(fit, formula, cluster="speech", **options)


@pytest.fixture(scope="module")
def three():
    return study(3)


def test_estimates_stand_over_their_errors_with_n_and_clusters(three):
    table = topica.regression_table(three)
    frame, known = table.to_frame(), three.table.set_index(["topic", "term"])
    assert list(frame.columns) == ["Term", *NAMES]
    sides = ["party: Green & Red", "", "income", "", "Intercept", "", "N", "Clusters"]
    assert list(frame["Term"]) == sides
    party, income = known.loc[0, "party[T.Green & Red]"], known.loc[0, "income"]
    cells = list(frame[NAMES[0]])
    assert cells[:2] == [f"{party.estimate:.3f}***", f"({party.se:.3f})"]
    assert float(cells[3].strip("()")) == pytest.approx(income.se, rel=0.05)
    assert cells[-2:] == ["1,200", "30"]
    for said in "Clustered standard errors", "Blue for party", "not shown: s(year, df=4)":
        assert said in repr(table) and said in table._repr_html_()
    assert "<b>" not in table._repr_html_()


def test_options(three):
    table = topica.regression_table(
        three, [NAMES[1], 0], terms={"party": "Opposition"}, digits=2, stars=False
    )
    assert list(table.to_frame().columns) == ["Term", NAMES[1], NAMES[0]]
    assert re.fullmatch(r"Opposition -0\.\d\d 0\.\d\d", " ".join(table.to_frame().iloc[0]))
    with pytest.raises(ValueError, match="neither a term nor a column"):
        topica.regression_table(three, terms=["age"])
    with pytest.raises(TypeError, match="estimate_effect"):
        topica.regression_table(three.table)


def test_many_topics_are_rows_starred_by_the_adjusted_p_values():
    effects = study(30, "~ party", adjust="bonferroni")
    frame = topica.regression_table(effects).to_frame()
    assert list(frame["Topic"][:60:2]) == effects._fit.topic_names
    tests = effects.table[effects.table["term"] != "Intercept"]
    starred = frame.iloc[:60:2, 1].str.endswith("*")
    assert list(starred) == list(tests["p_adjusted"] < 0.05) != list(tests["p_value"] < 0.05)


def test_predictions_and_contrasts_name_their_topics(three):
    assert list(three.predict("party")["topic_name"][::2]) == NAMES
    assert list(three.contrast("year", 2010, 2000)["topic_name"]) == NAMES


def test_markdown_renders_to_the_same_cells(three, tmp_path):
    topica.export(three, tmp_path / "effects.md")
    source = (tmp_path / "effects.md").read_text("utf-8")
    page = MarkdownIt("commonmark").enable("table").render(source)
    cells = [unescape(x) for x in re.findall(r"<t[hd](?: [^>]*)?>([^<]*)</t[hd]>", page)]
    frame = topica.regression_table(three).to_frame()
    assert cells == [*frame.columns, *frame.to_numpy().flat]
    assert "Labor & the law" in source and "&amp;" not in source


def test_excel_keeps_numbers_under_their_stars_and_brackets(three, tmp_path):
    topica.export(three, tmp_path / "effects.xlsx")
    book = openpyxl.load_workbook(tmp_path / "effects.xlsx")
    assert book.sheetnames == ["table", "regression"]
    sheet, party = book["regression"], three.table.iloc[1]
    assert (sheet["B2"].value, sheet["B3"].value) == pytest.approx((party.estimate, party.se))
    assert (sheet["B2"].number_format, sheet["B3"].number_format) == ('0.000"***"', '"("0.000")"')
    assert (sheet["D1"].value, sheet["D1"].data_type, sheet["B8"].value) == (NAMES[2], "s", 1200)


def test_excel_dates_before_1900_become_text(tmp_path):
    days = pd.to_datetime(["1790-01-08", "2020-02-04"])
    topica.export(pd.DataFrame({"old": days, "new": days[[1, 1]]}), tmp_path / "days.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "days.xlsx")["table"].values)
    assert rows[1:] == [("1790-01-08", days[1]), ("2020-02-04", days[1])]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_latex_compiles_and_stays_on_its_pages(three, tmp_path):
    many = study(100)
    five = topica.regression_table(many, range(5), terms=["party", "year"])
    tables = {"three": three, "five": five, "many": many, "topics": many._fit}
    tables |= {"labels": many._fit.label_table(range(6)), "long": three.table}
    for name, table in tables.items():
        topica.export(table, tmp_path / f"{name}.tex")
    body = r"\begin{table}\centering\caption{Effects}\input{three}\end{table}"
    body += "".join(rf"\clearpage\input{{{name}}}" for name in list(tables)[1:])
    start = r"\documentclass{article}\usepackage{booktabs}\setlength{\parindent}{0pt}"
    (tmp_path / "paper.tex").write_text(rf"{start}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout, done.stdout
    source = (tmp_path / "three.tex").read_text("utf-8")
    assert r"N & $1{,}200$" in source and r"p\_value" not in source

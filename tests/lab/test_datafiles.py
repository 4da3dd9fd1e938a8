import csv
import io
import sys

import duckdb
import openpyxl
import pytest
from deniable.lab.datafiles import DataFileError, read_table
from hypothesis import given, settings
from hypothesis import strategies as st

PEOPLE = "name,age\nAnn,31\nNan,45\nTrue,27\n"
COUNTS = "kind,n\na,5\nb,7\nc,9\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *columns, encoding="utf-8", counts=None):
        path = tmp_path / "it's [a]*.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, columns, counts=counts)

    return read


def values(sheet, name):
    cells = sheet.columns[name]
    typed = cells.typed()
    return [typed[code] for code in cells.codes]


@pytest.mark.parametrize("columns", [(), (" NAME", "Age")])
@pytest.mark.parametrize(
    ("text", "notices"),
    [
        *((PEOPLE.replace(",", delimiter), 0) for delimiter in (",", ";", "\t", "|", " , ")),
        *((PEOPLE.replace("\n", end), 0) for end in ("\r\n", "\r", ",,\n")),
        ("\ufeffsep=;\n" + PEOPLE.replace(",", ";") + ";\n", 0),
        ("Our survey\n\n" + PEOPLE, 1),
        (PEOPLE.replace("Nan", ",\nNan"), 1),
        (PEOPLE.replace("Nan", "name,age\nNan"), 1),
        (PEOPLE.replace("Ann", ",years\nAnn"), 1),
        (PEOPLE + "Total,103\n", 1),
        (PEOPLE + ",103\n", 1),
        (PEOPLE + "Source: census, 2020\n", 1),
    ],
)
def test_layout_is_never_a_person(read, text, notices, columns):
    sheet = read(text, *columns)
    assert values(sheet, "name") == ["Ann", "Nan", "True"]
    assert values(sheet, "age") == [31, 45, 27]
    assert len(sheet.notices) == notices


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    sheet = read("city\nKöln\nOrléans\nParis\n", encoding=encoding)
    assert values(sheet, "city") == ["Köln", "Orléans", "Paris"]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (COUNTS + "Total,21\n", [5, 7, 9]),
        (COUNTS.replace("a,", "All,21\na,"), [5, 7, 9]),
        (COUNTS.replace("b,", "Total,2\nb,"), [5, 2, 7, 9]),
        (COUNTS.replace("b,", "All,2\nb,") + "Total,23\n", [5, 2, 7, 9]),
    ],
)
def test_totals_go_and_categories_of_that_name_stay(read, text, counts):
    sheet = read(text, counts="n")
    assert sheet.counts.tolist() == counts
    assert list(sheet.columns) == ["kind"]
    assert sheet.notices


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.0", "NA", "3"], [1, None, 3]),
        (["1,5", "1.234"], [1.5, 1234.0]),
        (["1,234", "1,000,000"], [1234, 1_000_000]),
        (["None", "NA", "1"], ["None", "NA", "1"]),
    ],
)
def test_numbers_as_spreadsheets_save_them(read, cells, expected):
    sheet = read("k\tx\n" + "".join(f"a\t{cell}\n" for cell in cells), "x")
    assert repr(values(sheet, "x")) == repr(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTS.replace("b,7", "b,7,1"), "line 3: this row has 3 cells"),
        (COUNTS.replace("b,7", "b"), "line 3: this row has 1 cell "),
        (COUNTS.replace("b,7", 'b,"7'), "line 3: a quote is never closed"),
        (COUNTS.replace("7", "-7"), "line 3, column 'n': '-7' is not a count"),
        (COUNTS.replace("7", "7.5"), "'7.5' is not a count"),
        (COUNTS.replace("5", "many"), "line 2, column 'n': 'many' is not a number"),
        (COUNTS + "Total,30\n", "line 5.*not the sum"),
        (COUNTS.replace("kind", "kinds"), "Did you mean 'kinds'"),
        ("kind,n,Kind\na,1,b\n", "columns 1 and 3 are both"),
        pytest.param(COUNTS + "x" * 2**21, "line 5: the line is longer", id="long line"),
        ("", "empty"),
    ],
)
def test_refusals_name_the_place(read, text, message):
    with pytest.raises(DataFileError, match=message):
        read(text, "kind", counts="n")


def test_an_ambiguous_number_is_refused(read):
    with pytest.raises(DataFileError, match=r"line 3.*'1,234' is ambiguous"):
        read('k,x\na,5\nb,"1,234"\n').columns["x"].typed()


def test_a_header_alone_has_no_rows(read):
    assert values(read("name,age\n", "age"), "age") == []


def test_rows_are_located_in_a_long_file(read):
    sheet = read('a,b\n"x\ny",1\n\n' + "some words,2\n" * 50_000 + "z,3\n", "b")
    assert values(sheet, "b") == [1, *[2] * 50_000, 3]
    assert sheet.locate(50_001).endswith("line 50005")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PEOPLE.encode())))
    assert read_table("-").locate(1) == "standard input, line 3"


def test_excel_uses_the_sheet_with_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("Data")
    for row in [[], ["Survey"], ["name", "age"], ["Ann", 31], ["Bo", 45], ["Total", 76]]:
        page.append(row)
    book.save(tmp_path / "book.xlsx")
    sheet = read_table(tmp_path / "book.xlsx", ["age"])
    assert values(sheet, "age") == [31, 45]
    assert sheet.locate(1).endswith("sheet 'Data', row 5")


def test_parquet_takes_odd_names_as_text(tmp_path):
    rows = duckdb.sql("""FROM (VALUES (3, 'b'), (NULL, NULL), (1, 'a')) t("x""; --", y)""")
    rows.write_parquet(str(tmp_path / "plain"))
    sheet = read_table((tmp_path / "plain").rename(tmp_path / "it's [a]*.parquet"))
    assert values(sheet, 'x"; --') == [3, None, 1]
    assert values(sheet, "y") == ["b", None, "a"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    texts=st.lists(st.text('xy ,;|"\n', max_size=20), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter, quoting):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    with path.open("w", newline="") as file:
        rows = [("id", "text", "n"), *((i, text, 1) for i, text in enumerate(texts))]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert values(read_table(path, ["text"]), "text") == [text.strip() or None for text in texts]

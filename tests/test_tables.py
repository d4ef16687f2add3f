import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from documents import TEXT, bracketed, brackets, read, texts, unbracketed, without
from hypothesis import given
from hypothesis import strategies as st

from speado.errors import SpeadoError
from speado.formats import limits

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "b"]), inner),
    max_leaves=4,
)


def in_brackets(value):
    return "".join(f"《{symbol}》" for symbol in value) if isinstance(value, str) else value


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


@given(st.lists(st.fixed_dictionaries({"a": VALUES, "text": TEXT | VALUES}, optional={"z": VALUES})), st.booleans())
def test_jsonl_comes_back(rows, ensure_ascii):
    source = "".join(json.dumps(row, ensure_ascii=ensure_ascii) + "\r\n" for row in rows)
    document = read(source, "a.jsonl")
    marked = bracketed(document)
    assert unbracketed(marked) == source
    assert list(map(json.loads, marked.split("\n")[:-1])) == [row | {"text": in_brackets(row["text"])} for row in rows]
    assert not rows or pq.read_table(io.BytesIO(parquet(document.columns))).num_rows == len(rows)


def test_jsonl_columns():
    document = read(
        '{"正文": "甲", "id": 1, "mixed": 1, "meta": {"a": 1}}\n\n{"id": 2, "mixed": "一"}\n'
        '{"\\u6b63\\u6587": "丙", "正文": "乙"}',
        column="正文",
    )
    assert texts(document) == ["甲", "", "乙"]
    expected = {"id": [1, 2, None], "mixed": ["1", '"一"', None], "meta": [{"a": 1}, None, None]}
    assert document.columns.to_pydict() == expected
    assert "1 of its 3 rows" in document.notes[0]
    assert bracketed(document).endswith('"丙", "正文": "《乙》"}')


@given(
    st.lists(st.tuples(TEXT, TEXT, TEXT)), st.sampled_from(",;"), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
)
def test_csv_comes_back(rows, delimiter, quoting):
    csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows([("a", "text", "z"), *rows])
    document = read(file.getvalue(), "a.csv", encoding="utf-8")
    marked = bracketed(document)
    assert unbracketed(marked) == file.getvalue()
    found = list(csv.reader(io.StringIO(marked, newline=""), delimiter=delimiter))
    assert found[1:] == [[a, in_brackets(text), z] for a, text, z in rows]
    assert document.columns.to_pylist() == [{"a": a, "z": z} for a, _, z in rows]


def test_csv_as_spreadsheets_save_it():
    document = read('\ufeffsep=;\n論語;;\n\nid; Text ;id;\n1;"甲\n""乙""";x;;\n\n;;\n2\n', "a.csv")
    assert texts(document) == ['甲\n"乙"', "", ""]
    assert document.columns.to_pydict() == {"id": ["1", "", "2"], "id_3": ["x", "", None], "column_4": ["", None, None]}
    assert '1;"甲\n乙";x' in without(document, '"')


def test_quotes_in_a_tsv_never_join_rows():
    assert texts(read('id\ttext\n1\t"甲\n2\t乙"\n3\t"丙\n丁"\n4\t"戊"曰\n', "a.tsv")) == [
        '"甲',
        '乙"',
        "丙\n丁",
        '"戊"曰',
    ]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_parquet(kind):
    table = pa.table({"id": [1, 2, 3], "text": pa.array(["甲乙", None, ""], kind), "tags": [["a"], None, []]})
    document = read(parquet(table), "-")
    assert document.columns == table.drop_columns("text")
    written = pq.read_table(io.BytesIO(document.render(brackets(document))))
    assert written.schema == table.schema
    assert written.to_pydict() == table.to_pydict() | {"text": ["《甲》《乙》", None, ""]}


def test_a_parquet_file_that_unpacks_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    with pytest.raises(SpeadoError, match="unpacked, it is over"):
        read(parquet(pa.table({"text": ["之" * 1000] * 1000})))


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.jsonl", '{"text": "甲"}\n{"text": "乙', "line 2 is not JSON"),
        ("a.jsonl", '["甲"]', "line 1 is not a JSON object"),
        ("a.json", '[\n {\n "text": "甲"\n }\n]', "one whole object on each line"),
        ("a.jsonl", '{"text": "甲"}\n{"text": "\\ud840乙"}', r"line 2 has half a character, \\ud840"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, "limit of 200 levels"),
        ("a.jsonl", json.dumps(dict.fromkeys(range(1001))), "more columns than the limit"),
        ("a.jsonl", '{"body": "甲"}', "no column 'text'.* --column, among 'body'"),
        ("a.csv", "id,body\n1,甲", "among 'id', 'body'"),
        ("a.csv", "text,text\n甲,乙", "2 columns called 'text'"),
        ("a.csv", "id,text\n1,甲,乙", "line 2 has more cells"),
        ("a.csv", 'id,text\n1,"甲\n2,乙', "line 2 opens a cell"),
        ("a.parquet", parquet(pa.table({"text": [1]})), "holds int64, not text"),
        ("a.parquet", parquet(pa.table({"text": ["甲"]}))[:-9], "not a whole Parquet file"),
    ],
    ids=range(13),
)
def test_refusals(name, source, cause):
    with pytest.raises(SpeadoError, match=f"^{name}: .*{cause}"):
        read(source, name)

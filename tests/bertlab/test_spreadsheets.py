"""Interoperability with LibreOffice: reading its exports, and opening bertlab's CSV files in it."""

import subprocess
from xml.sax.saxutils import escape

import openpyxl
import pytest

import bertlab
from components.views.spreadsheet import to_csv
from tests.checkpoints import find_program

CHINESE = [
    ("很好用，推荐给大家", 1),
    ('他说"不要买"，说了两遍', 0),
    ("第一行\n第二行也很好", 1),
    ("物流太慢了; 再也不来", 0),
    ("又便宜又结实", 1),
    ("用了三天就坏了", 0),
]
WESTERN = [
    ("It’s a café classic, really", 1),
    ('He said "no", twice', 0),
    ("Works; naïve but good", 1),
    ("Cost €20 and broke", 0),
]
NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)


def convert_file(source, target, directory, *options):
    profile = f"-env:UserInstallation={(directory.parent / 'profile').as_uri()}"
    command = [
        find_program("soffice"),
        profile,
        "--headless",
        "--convert-to",
        target,
        "--outdir",
        directory,
        source,
    ]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return directory / f"{source.stem}.{target.partition(':')[0]}"


def build_fods(rows):
    """Return a flat ODS document with a title, a blank row, and a table whose labels are formulas."""

    def build_cell(value):
        lines = "".join(f"<text:p>{escape(line)}</text:p>" for line in value.split("\n"))
        return f'<table:table-cell office:value-type="string">{lines}</table:table-cell>'

    lines = [build_cell("Reviews"), "<table:table-cell/>", build_cell("text") + build_cell("label")]
    lines += [f'{build_cell(review)}<table:table-cell table:formula="={label}*1"/>' for review, label in rows]
    table = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    return (
        f'<?xml version="1.0" encoding="UTF-8"?><office:document {NAMESPACES} '
        'office:mimetype="application/vnd.oasis.opendocument.spreadsheet"><office:body><office:spreadsheet>'
        f"<table:table>{table}</table:table></office:spreadsheet></office:body></office:document>"
    )


def get_csv_filter(separator, character_set):
    return f"csv:Text - txt - csv (StarCalc):{ord(separator)},34,{character_set}"


@pytest.mark.parametrize(
    ("rows", "target"),
    [
        pytest.param(CHINESE, "xlsx", id="workbook"),
        pytest.param(CHINESE, get_csv_filter(",", 76), id="UTF-8"),
        pytest.param(CHINESE, get_csv_filter(",", 67), id="GBK"),
        pytest.param(CHINESE, get_csv_filter("\t", 65535), id="UTF-16 with tabs"),
        pytest.param(WESTERN, get_csv_filter(";", 1), id="Windows-1252 with semicolons"),
    ],
)
def test_libreoffice_exports_are_read_completely(tmp_path, rows, target):
    (tmp_path / "reviews.fods").write_text(build_fods(rows), "utf-8")
    table = bertlab.read_table(convert_file(tmp_path / "reviews.fods", target, tmp_path))
    assert list(zip(table.texts, map(int, table.labels), strict=True)) == rows


def test_libreoffice_does_not_evaluate_exported_text_as_a_formula(tmp_path):
    (tmp_path / "saved.csv").write_bytes(b"".join(to_csv([["text", "value"], ["=1+1", -0.5], ["好", 2]])))
    converted = convert_file(tmp_path / "saved.csv", "xlsx", tmp_path, "--infilter=CSV:44,34,76")
    sheet = openpyxl.load_workbook(converted).active
    assert list(sheet.values) == [("text", "value"), ("'=1+1", -0.5), ("好", 2)]

import zipfile
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import pytest

from gaugeline.core.errors import InputError, Problems
from gaugeline.lib.tables import number_formats, workbooks
from gaugeline.lib.tables.reading import open_table
from gaugeline.lib.tables.writing import write_table


def read(path, sheet=None):
    problems = Problems()
    with open_table(path, {"input", "问题", "编号", "场景"}.__contains__, problems, sheet=sheet) as table:
        rows = dict(table.rows)
    problems.raise_any()
    return rows


@pytest.fixture
def saved(tmp_path):
    def saved(change=lambda book: None, name="t.xlsx", **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / name)
        return tmp_path / name

    return saved


SHOWN = [
    (7, "General", "7"),
    (0.1 + 0.2, "General", "0.3"),
    (0.00001, "General", "0.00001"),
    (123456789012345, "General", "123456789012345"),
    (7, "000", "007"),
    (2.5, "0.00", "2.50"),
    (2.675, "0.00_ ", "2.68"),
    (-2.5, "0.0#", "-2.5"),
    (0.15, "0%", "15%"),
    (1234567.5, "#,##0.00", "1,234,567.50"),
    (-1200, '"¥"#,##0;[Red]\\("¥"#,##0\\)', "(¥1,200)"),
    (3, "[$€-407] 0.00", "€ 3.00"),
    (5, '0" days"', "5 days"),
    (13800138000, "000-0000-0000", "138-0013-8000"),
    (12345, "0.00E+00", "12345"),
    (True, "General", "TRUE"),
    ("#N/A", "General", "#N/A"),
    (date(2027, 1, 2), "mm-dd-yy", "2027-01-02"),  # Excel's short date, which follows the computer's region
    (date(2027, 1, 2), 'yyyy"年"m"月"d"日"', "2027年1月2日"),
    (date(2027, 1, 2), "d-mmm-yy", "2-Jan-27"),
    (datetime(2027, 1, 2, 15, 4), "yyyy/m/d h:mm", "2027/1/2 15:04"),
    (time(15, 4), "h:mm AM/PM", "3:04 PM"),
    (1.5, "[h]:mm:ss", "36:00:00"),
    (1.5, "[h]:mm", "36:00"),
    (-2.5, 'General"元"', "-2.5元"),
]
RARE_DATES = [
    (date(2027, 3, 15), "yyy-mm-dd", "2027-03-15"),
    (date(2027, 3, 15), 'e"年"m"月"d"日"', "2027年3月15日"),
    (date(2027, 3, 15), "e-mm-dd", "2027-03-15"),
    (date(2027, 3, 15), 'e"年"', "2027年"),
    (date(2027, 3, 15), "y/mmmmm/ddddd", "27/M/Monday"),
    (date(2027, 3, 15), "[$-409]mmmm d, yyyy", "March 15, 2027"),
    (date(2027, 3, 15), "[$-804]e/m/d", "2027/3/15"),
    # Another calendar, or the names of another language.
    *((date(2027, 3, 15), code, "2027-03-15") for code in ("[$-404]e/m/d", "[$-411]ge.m.d", "d/m/bbbb", "[$-804]mmmm")),
    (time(15, 4), "h:mm A/P", "3:04 P"),
]


@pytest.mark.parametrize(("name", "shown"), [("t.xlsx", SHOWN), ("t.xlsm", SHOWN), ("t.xlsx", RARE_DATES)])
def test_values_are_as_shown(saved, name, shown):
    def formatted(book):
        for row, (_, code, _) in enumerate(shown, 2):
            book["S"].cell(row, 1).number_format = code

    rows = read(saved(formatted, name, S=[["input"], *([value] for value, _, _ in shown)]))
    assert [row["input"] for row in rows.values()] == [text for _, _, text in shown]


def test_an_old_workbook_shows_the_same():
    """LibreOffice saved it from `formats.xlsx`, which holds SHOWN."""
    rows = read(Path(__file__).with_name("formats.xls"))
    spelled_out = {"2027-01-02": "1/2/2027"}  # it has replaced the region's short date by its own format
    assert [row["input"] for row in rows.values()] == [spelled_out.get(text, text) for _, _, text in SHOWN]


def test_a_chinese_date_format_given_by_number_alone(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["input", 46389], book.add_format({"num_format": 31}))
        sheet.write_formula(2, 0, "=1+1.5", book.add_format({"num_format": "0.00"}), 2.5)
    assert read(tmp_path / "t.xlsx") == {2: {"input": "2027年1月2日"}, 3: {"input": "2.50"}}


def test_titles_and_merged_cells(saved):
    def merged(book):
        for cells in ("B2:C2", "B4:B5", "B6:B8"):
            book["S"].merge_cells(cells)

    rows = [
        [],
        [None, "问题"],
        [],
        [None, "场景", "内容"],
        [None, None, "问题"],
        [None, "售后", "a"],
        [],
        [None, None, "b"],
    ]
    assert read(saved(merged, S=[*rows, [None, None, "c"]])) == {
        6: {"column_1": "", "场景": "售后", "问题": "a"},
        8: {"column_1": "", "场景": "售后", "问题": "b"},
        9: {"column_1": "", "场景": "", "问题": "c"},
    }


def test_choice_of_sheet(saved):
    sheets = {
        "说明": [["Read me"], ["first"]],
        "Jan": [["input"], ["a"]],
        "Feb": [["input"], ["b"]],
        "New": [["input"]],
    }
    path = saved(**sheets)
    with pytest.raises(
        InputError, match=r"(?s)several sheets could hold the table: 'Jan', 'Feb'\n.*sheet=.*sheet: Jan"
    ):
        read(path)
    assert read(path, "feb") == {2: {"input": "b"}}
    with pytest.raises(InputError, match=r"(?s)no sheet 'Febr'.*Did you mean 'Feb'"):
        read(path, "Febr")
    assert read(saved(lambda book: setattr(book["Jan"], "sheet_state", "hidden"), **sheets)) == {2: {"input": "b"}}


@pytest.mark.parametrize(
    ("value", "message"),
    [(900719925474099312, "S!B2: the number .* has rounded it"), ("=1+1", "S!B2: the formula has no value")],
)
def test_a_lost_value_names_its_cell(saved, value, message):
    with pytest.raises(InputError, match=message):
        read(saved(S=[["input", "编号"], ["a", value]]))


def test_limits_and_damage(saved, monkeypatch):
    with pytest.raises(InputError, match="spans more than 20,000,000 cells"):
        read(saved(lambda book: book["S"].cell(1_000_000, 16_000, "x"), S=[["input"], ["a"]]))
    path = saved(S=[["input"], ["a"]])
    whole = path.read_bytes()
    for content in (whole[:-200], b"input\na\n", b""):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged, or is not a workbook"):
            read(path)
    path.write_bytes(whole)
    monkeypatch.setattr(number_formats, "MAX_STYLE_BYTES", 1_000)
    with pytest.raises(InputError, match="of styles and names"):
        read(path)
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(path)


def test_xls():
    assert read(Path(__file__).with_name("old_excel.xls")) == {
        4: {"column_1": "", "编号": "1", "问题": "运费？", "场景": "售后", "日期": "2027-01-02"},
        5: {"column_1": "", "编号": "007", "问题": "2.5", "场景": "售后", "日期": ""},
    }


def test_ods(tmp_path):
    spaces = " ".join(
        f'xmlns:{n[:2]}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr(
            "content.xml",
            f"""<of:document-content {spaces}><ta:table ta:name="S">
            <ta:table-row ta:number-rows-repeated="2"><ta:table-cell ta:number-columns-repeated="1024"/></ta:table-row>
            <ta:table-row><ta:table-cell><te:p>场景</te:p></ta:table-cell>
              <ta:table-cell><te:p>问题</te:p></ta:table-cell></ta:table-row>
            <ta:table-row><ta:table-cell ta:number-rows-spanned="2"><te:p>售后</te:p></ta:table-cell>
              <ta:table-cell of:value="2.5"><te:p>2.50</te:p></ta:table-cell></ta:table-row>
            <ta:table-row><ta:covered-table-cell/><ta:table-cell><of:annotation><te:p>note</te:p></of:annotation>
              <te:p>a<te:s te:c="2"/><te:span>b</te:span></te:p><te:p>c</te:p></ta:table-cell></ta:table-row>
            <ta:table-row ta:number-rows-repeated="1048000"><ta:table-cell/></ta:table-row>
            </ta:table></of:document-content>""",
        )
    assert read(tmp_path / "t.ods") == {4: {"场景": "售后", "问题": "2.50"}, 5: {"场景": "售后", "问题": "a  b\nc"}}


def test_a_written_workbook_has_numbers_and_text_and_no_formula(tmp_path):
    write_table(tmp_path / "t.xlsx", ["input", "=n"], [["=1+1", 2.5], ["007", 9007199254740993], [None, -1]])
    cells = [(cell.value, cell.data_type) for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active for cell in row]
    assert cells == [
        *[("input", "s"), ("=n", "s"), ("=1+1", "s"), (2.5, "n")],
        *[("007", "s"), ("9007199254740993", "s"), (None, "n"), (-1, "n")],
    ]


def test_a_long_cell_goes_on_in_another_sheet(tmp_path):
    path, text = tmp_path / "t.xlsx", "😀" * 16_384
    write_table(path, ["input"], [[text]])
    assert read(path) == {2: {"input": text}}
    book = openpyxl.load_workbook(path)
    assert book.active["A2"].value.endswith("😀… [continued: 1]")
    book.remove(book["(continued)"])
    book.save(path)
    with pytest.raises(InputError, match="Sheet1!A2: the rest of the cell is missing"):
        read(path)

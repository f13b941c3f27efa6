import csv
import datetime
import io
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedwear_common.data.export import write_csv
from fedwear_common.errors import UserError

LOG = '[[wear_logs]]\nfile = "log.xlsx"\n'
reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def readings(site):
    return {(tool.name, cut.number): cut.wear_um for tool, cut in site.cuts()}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@reusing_folder
@given(
    wear=st.dictionaries(
        st.tuples(st.sampled_from(["007", "NA", "Fräser Ø10", "a;b", 'ball, 1/2"', "1e3"]), st.integers(0, 99)),
        st.one_of(st.none(), st.integers(200, 9990).map(lambda tenths: tenths / 10)),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    unit=st.sampled_from([("wear_um", 1), ("Wear [µm]", 1), ("WEAR (mm)", 1000), ("wear in mm", 1000)]),
    order=st.permutations(range(3)),
    title=st.sampled_from([[], [["Verschleiß, Halle 2"], []], [["Tool:", "all"], ["Stand", "2024"]]]),
    padding=st.sampled_from(["", " "]),
    gap=st.sampled_from([[], [[]], [["", "", ""]]]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_random_table_in_a_random_dialect_reads_back(
    site_of, wear, separator, mark, unit, order, title, padding, gap, quoting, encoding
):
    rows = [["Tool", "cut", unit[0]]]
    for (tool, cut), value in wear.items():
        rows.append([tool, str(cut), "" if value is None else f"{value / unit[1]:.4f}".replace(".", mark)])
    text = io.StringIO()
    body = [each for row in rows for each in ([row[index] + padding for index in order], *gap)]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(title + body)
    assert readings(site_of(text.getvalue().encode(encoding))) == wear


@reusing_folder
@given(st.lists(st.sampled_from([*"\n\n,,;\"\0 -.='[]", "tool", "cut", "wear_um", "T1", "1", "2,5", "mm", "1e999"])))
def test_any_text_gives_a_site_or_a_clear_error(site_of, pieces):
    for text in ("".join(pieces), "tool,cut,wear_um\n" + "".join(pieces)):
        try:
            assert all(0 <= (wear or 0) < 10_000 for wear in readings(site_of(text)).values())
        except UserError as error:
            assert "cuts.csv" in str(error)  # noqa: PT017 (either outcome is fine)


@pytest.mark.parametrize("name", ["Fräser", "Größe", "Ø10", "µ", "Ü", "20°"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
def test_one_foreign_letter_in_a_short_file_comes_out_right(site_of, name, encoding):
    assert site_of(f"tool;cut\n{name};1\n".encode(encoding)).tools[0].name == name


def test_another_code_page_can_be_named(site_of):
    assert site_of("tool,cut\nżółty,1\n".encode("cp1250"), 'encoding = "cp1250"').tools[0].name == "żółty"


@pytest.mark.parametrize(
    "text",
    [
        "tool;cut;wear\n;;mm\nA;1;0,11\nA;2;1,234\n",
        "tool;cut;wear\nNr.;-;[mm]\nA;1;0,11\nA;2;1,234\n",
        "tool;cut;wear_um\nA;1;110,0\nA;2;1.234\n",
        'tool,cut,wear_um\nA,1,110.0\nA,2,"1,234"\n',
        "tool,cut,wear_um\nA,1.0,0.11 mm\nA,2,1 234 µm\n",
        "sep=|\ntool|cut|wear_mm\nA|1|.11\ntool|cut|wear_mm\na|2|1.234\nTotal|3|1.344\nchecked by Ann\n",
        "\n\n,tool,cut,wear / mm\n,A,2,1.234\n,A,1,0.11\n",
    ],
)
def test_an_untidy_table_gives_the_clean_ones_values(site_of, text):
    assert readings(site_of(text)) == {("A", 1): 110, ("A", 2): 1234}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tool,cut,wear_um\nA,1,"1,234"\n', "row 2, column C (wear_um): '1,234' could be 1.234 or 1234"),
        ("tool;cut;wear_um\n\nA;1;1.234\n", "row 3, column C (wear_um): '1.234' could be"),
        ("tool,cut,wear_um\nA,1,12,5\n", "row 2: has 4 cells, but the header 3"),
        ("tool,cut,wear_um\nA,1,0.12\nA,2,0.2\n", "row 2, column C (wear_um): every reading of tool 'A' is under"),
        ("tool,cut,wear_um\nA,1,90\nA,2,0.12\n", "row 3, column C (wear_um): 0.12 µm beside a reading of 90 µm"),
        ("tool,cut,wear_mm\nA,1,120\n", "120000 µm is too much"),
        ("tool,cut,wear\nA,1,120\n", "nothing gives this column's unit"),
        ("tool,cut,wear_um\n,,mm\nA,1,120\n", "in mm and in um"),
        ("tool,cut,wear_um,wear_um\nA,1,50,60\n", "could be column C or D"),
        ("Title\ntool,cut\nA,1\nA,01\n", "row 4, column B (cut): cut 1 of tool 'A' is listed twice: also in row 3"),
        ("tool,cut,wear_um\nA,1,50\n,2,60\n", "row 3, column A (tool): no tool is given"),
        ("tool,cut,wear_um\nA,1,50\nA,,60\n", "row 3, column B (cut): no cut is given"),
        ("tool,cut,wear_um\nA,,50\nA,2,60\n", "row 2, column B (cut): no cut is given"),
        ("tool;cut;wear_um\nA;1;12. Mai\n", "is a date"),
        ("tool,cut,wear_um\nA,1.5,-3\n", "-3 is negative"),
        ('tool,cut,note\nA,1,"1/2 inch\nA,2,\nA,3,\n', "row 2: a cell runs on over the next rows"),
        ("tool,cut,cutting_time_min\nA,1,3\nA,2,2\n", "row 3, column C (cutting_time_min): the cutting time falls"),
        ("tool,cut,split\nA,1,train\nA,2,test\n", "row 3, column C (split): tool 'A' has split 'test' here"),
        ("tol,cut\nA,1\n", "no column 'tool'. Did you mean 'tol'?"),
        ("tool,cut" + ",x" * 1100, "more than 1,024 columns"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:30],
)
def test_what_might_be_misread_is_refused_with_its_place(refusal, text, message):
    assert message in refusal(text)


def test_the_decimal_mark_can_be_stated(site_of):
    assert readings(site_of("tool;cut;wear_mm\nA;1;1,234\n", 'decimal = ","')) == {("A", 1): 1234}


def test_a_mistake_in_every_row_does_not_bury_the_others(refusal):
    message = refusal("tool,cut,wear_um,teeth\n" + "".join(f"A,{n},x{n},\n" for n in range(500)) + "B,1,50,2.5\n")
    assert "480 more like this" in message
    assert "row 502, column D (teeth)" in message


def test_what_fedwear_writes_runs_no_formula_and_reads_back(site_of, tmp_path):
    names = ["=1+1", "-5", "@A1", "+x", "'=quoted"]
    write_csv(tmp_path / "cuts.csv", ["tool", "cut", "offset", "wear_um"], [(n, 1, -2.5, float("nan")) for n in names])
    with (tmp_path / "cuts.csv").open(newline="") as file:
        assert [row[0][0] + row[2] + row[3] for row in csv.reader(file)][1:] == ["'-2.5"] * 5
    assert {tool.name for tool in site_of().tools} == set(names)


def test_a_workbook_with_merged_cells_and_numbers_as_text(site_of, tmp_path):
    rows = [["Wear log"], ["Tool", "Cut", "Wear [mm]"], ["007", 1, 0.11], [None, "2", "0,2"], [12, 1, "#N/A"]]
    book = workbook(tmp_path / "log.xlsx", Notes=[["How to measure a tool"]], Data=rows)
    book["Data"].merge_cells("A3:A4")
    book.save(tmp_path / "log.xlsx")
    assert readings(site_of(toml=LOG)) == {("007", 1): 110, ("007", 2): 200, ("12", 1): None}


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#DIV/0!", "sheet 'Data', row 2, column C (wear_um)"), ("=1+1", "cell C2 was saved without its result")],
)
def test_a_formula_without_a_number_is_no_missing_reading(refusal, tmp_path, cell, message):
    workbook(tmp_path / "log.xlsx", Data=[["tool", "cut", "wear_um"], ["A", 1, cell]])
    assert message in refusal(toml=LOG)


def test_a_workbook_that_would_fill_the_memory_is_refused(refusal, tmp_path):
    book = workbook(tmp_path / "log.xlsx", Data=[["tool", "cut"]])
    book["Data"]["ALL1048576"] = 1
    book.save(tmp_path / "log.xlsx")
    assert "20,000,000 cells" in refusal(toml=LOG)
    with zipfile.ZipFile(tmp_path / "log.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "x")
        archive.getinfo("xl/workbook.xml").file_size = 2**30
    assert "once unpacked" in refusal(toml=LOG)


def test_a_sheet_for_each_tool(site_of, tmp_path):
    workbook(tmp_path / "log.xlsx", T1=[["Nr", "VB"], [1, 50]], T2=[["Nr", "VB"], [1, 60]])
    columns = 'columns = { tool = { value = "{sheet}" }, cut = "Nr", wear_um = { column = "VB", unit = "µm" } }'
    assert readings(site_of(toml=LOG + columns)) == {("T1", 1): 50, ("T2", 1): 60}
    assert readings(site_of(toml=f'{LOG}sheet = "t2"\n{columns}')) == {("T2", 1): 60}


@pytest.mark.parametrize(
    ("heading", "cell", "minutes"),
    [
        ("cutting_time_min", "1:30", 1.5),
        ("cutting time [mm:ss]", "90:30.6", 90.51),
        ("cutting time (h:mm)", "1:30", 90),
        ("cutting_time_h", "0:20", 20),
        ("cutting_time_min", "1:30 h", 90),
        ("cutting time", "1:30 min", 1.5),
    ],
)
def test_the_first_part_of_a_time_in_two_parts_is_in_the_stated_unit(site_of, heading, cell, minutes):
    assert site_of(f"tool,cut,{heading}\nT1,1,{cell}\n").tools[0].cuts[0].cutting_time_min == minutes


@pytest.mark.parametrize("heading", ["cutting time", "cutting time [s]"])
def test_a_time_in_two_parts_is_refused_where_no_unit_settles_it(refusal, heading):
    assert "'1:30' could be hours and minutes, or minutes and seconds" in refusal(f"tool,cut,{heading}\nT1,1,1:30\n")


IN_MINUTES = ["cutting time [mm:ss]", "cutting time [min]", "cutting_time_min"]


@pytest.mark.parametrize("heading", IN_MINUTES)
@pytest.mark.parametrize("cell", ["01:30:00", "25:30:00"])
def test_minutes_and_seconds_that_a_spreadsheet_took_for_hours_are_refused(refusal, heading, cell):
    assert "may have taken 1:30 for 90 minutes" in refusal(f"tool,cut,{heading}\nT1,1,{cell}\n")


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *((heading, datetime.time(1, 30)) for heading in [*IN_MINUTES, "cutting time [s]"]),
        ("cutting time [mm:ss]", datetime.time(0, 45)),
        *((heading, datetime.timedelta(hours=25, minutes=30)) for heading in IN_MINUTES),
    ],
)
def test_so_are_they_in_a_workbook(refusal, tmp_path, heading, cell):
    workbook(tmp_path / "log.xlsx", Data=[["tool", "cut", heading], ["T1", 1, cell]])
    assert "may have taken 1:30 for 90 minutes" in refusal(toml=LOG)


@pytest.mark.parametrize(
    ("heading", "cell", "minutes"),
    [
        ("cutting time [min]", datetime.time(0, 1, 30), 1.5),
        ("cutting time [min]", datetime.timedelta(hours=25, seconds=1.5), 1500.025),
        ("cutting time [min]", datetime.time(0, 2), 2),
        ("cutting_time_min", datetime.timedelta(minutes=90), 90),
        ("cutting time [min]", "1:30", 1.5),
        ("cutting time [min]", "7200 s", 120),
        ("cutting time [min]", datetime.timedelta(hours=23, minutes=59), 1439),
        ("cutting time [h:mm]", datetime.time(1, 30), 90),
        ("cutting time [h:mm]", datetime.timedelta(hours=25, minutes=30), 1530),
    ],
)
def test_a_workbooks_time_that_can_mean_one_thing_is_read(site_of, tmp_path, heading, cell, minutes):
    workbook(tmp_path / "log.xlsx", Data=[["tool", "cut", heading], ["T1", 1, cell]])
    assert site_of(toml=LOG).tools[0].cuts[0].cutting_time_min == pytest.approx(minutes)


def test_whole_minutes_may_be_written_in_full_in_a_text_file(site_of):
    assert site_of("tool,cut,cutting_time_min\nT1,1,0:02:00\n").tools[0].cuts[0].cutting_time_min == 2


def test_minutes_and_seconds_may_be_written_in_full(site_of):
    (tool,) = site_of("tool,cut,cutting time [mm:ss]\nT1,1,0:01:30\nT1,2,0:03:00\n").tools
    assert [cut.cutting_time_min for cut in tool.cuts] == [1.5, 3]

import json
from math import pi

import pytest

from fedwear_client.machining.nc.program import read_program, summarise

CLEAN = "%\nO1 (Fräser Ø10)\nG21 G90\nT3 M6\nG0 X0 Y0 Z0 S3000 M3\nG1 X30. F600.\nG2 I10.\nM30\n%\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.encode("shift_jis", "replace"),
        CLEAN.lower().encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\n\n \t\n").encode(),
        CLEAN.replace(" ", "").encode(),
        CLEAN.replace(" ", "\xa0").replace("X", "X ").encode(),
        CLEAN.replace("\n", ";\n").encode(),
        CLEAN.replace("\n", " ; as before (X5)\n").encode(),
        CLEAN.replace("G2 ", "G02 (a (full) circle; Y9) ").replace("T3 M6", "N010 M06 T03").encode(),
        b"Bracket, second side\n" + CLEAN.encode(),
        b"\x00\x00" + CLEAN.encode() + b"\x1a",
    ],
    ids=range(15),
)
def test_a_program_reads_alike_however_it_was_saved(tmp_path, content):
    (tmp_path / "part.nc").write_bytes(content)
    summary = summarise(read_program(tmp_path / "part.nc"))
    assert [(tool.tool, tool.feed_length_mm) for tool in summary.tools] == [(3, pytest.approx(30 + 20 * pi))]
    assert not summary.notes


@pytest.mark.parametrize(
    ("name", "tools", "last_line"),
    [
        ("nist_d2mi_fixture", [3, 17, 8, 9, 18, 19, 20], 333),
        ("nist_d2mi_op1", list(range(1, 12)), 1063),
        ("nist_mtc_box_cavity", [24, 12, 7, 8, 13, 1, 2, 3, 10, 9, 5, 21], 18762),
        ("nist_mtc_cover", [23], 1460),
    ],
)
def test_the_nist_programs_are_read_whole(data, name, tools, last_line):
    program = read_program(data / "formats" / "nc" / f"{name}.nc")
    assert [tool.tool for tool in summarise(program).tools] == tools
    assert program.moves[-1].line >= last_line - 5


def test_the_holes_of_the_nist_fixture(data):
    tools = {tool.tool: tool for tool in summarise(read_program(data / "formats/nc/nist_d2mi_fixture.nc")).tools}
    assert tools[19].feed_length_mm == pytest.approx(4 * (0.218 + 0.66) * 25.4)
    assert tools[20].cutting_time_min == pytest.approx(4 * 2 * (0.218 + 0.532) / 50)
    assert tools[20].feed_per_revolution_mm == pytest.approx(25.4 / 20)  # a 1/4"-20 thread


def test_the_sinumerik_program_is_refused_by_name(data, fedwear):
    assert "Sinumerik" in fedwear("nc", data / "formats/nc/sinumerik_arc_example.mpf", code=2).stderr


def test_the_command(tmp_path, fedwear):
    (tmp_path / "part.nc").write_text(CLEAN, encoding="utf-8")
    (tool,) = json.loads(fedwear("nc", tmp_path / "part.nc", "--json").stdout)["tools"]
    assert (tool["tool"], tool["cutting_time_min"]) == (3, pytest.approx((30 + 20 * pi) / 600))
    table = fedwear("nc", tmp_path / "part.nc", "--diameter", "T3=10", "--teeth", "2", "--stock", "1").stdout
    assert table.splitlines()[2].split()[:8] == ["T3", "92.8", "0.15", "3000", "600", "94", "0.100", "1.00"]

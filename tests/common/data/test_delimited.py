import chardet
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear_common.data.formats.text_body import join_decimals
from fedwear_common.data.layout import ConflictError
from fedwear_common.data.recordings import describe, read_recording
from fedwear_common.data.site import Channel, Source
from fedwear_common.errors import UserError

NAN = np.nan


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the rows of samples in a text."""

    def run(text, names="x y", rate_hz=10, encoding="utf-8"):
        path = tmp_path_factory.mktemp("text") / "cut.csv"
        path.write_bytes(text.encode(encoding))
        return read_recording(Source(path, tuple(Channel(name, "other") for name in names.split()), rate_hz)).samples.T

    return run


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(5, 40), st.integers(2, 5)),
    dialect=st.sampled_from([(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), (" ", ",")]),
    style=st.sampled_from(["{:.3f}", "{:.6e}", "{:+.1f}", "{:12.4f}", "{:.0f}"]),
    header=st.sampled_from(["none", "names", "units", "title"]),
    has_time=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_random_samples_in_a_random_dialect_read_back(
    read, seed, shape, dialect, style, header, has_time, ending, encoding
):
    (separator, mark), names = dialect, [f"Kraft{n}" for n in range(shape[1])]
    cells = [[style.format(value) for value in row] for row in np.random.default_rng(seed).normal(0, 500, shape)]
    rows = [[f"{n / 10:.1f}"] * has_time + row for n, row in enumerate(cells)]
    heading, units = ["Time"] * has_time + names, ["s"] * has_time + ["µm"] * shape[1]
    top = {"none": [], "names": [heading], "units": [heading, units], "title": [["Prüfstand"], [], heading]}[header]
    text = "".join(separator.join(cell.replace(".", mark) for cell in row) + ending for row in top + rows)
    np.testing.assert_array_equal(read(text, " ".join(names), encoding=encoding), np.array(cells, dtype=float))


@pytest.mark.parametrize(
    "text",
    [
        "x;y;\n1,5;2;\n;;\n3;-4,25;\n",
        ",x,y\n0,1.5,2\n1,3,-4.25\n",
        "y,state,X\n2,on,1.5\n-4.25,off,3\n",
        '"x","y"\n"1,5","2"\n"3","-4,25"\n',
        "x,y\n1.5,2\nx,y\n# paused\n3,−4.25\nEnd of export\n",
        "x,y\n1.5,2\n3,-4.25\n7.",
        "sep=;\nx;y\n1,5;2\n3;-4,25\n",
        "# x y\n1.5 2\n3 -4.25\n",
        "1.5,2,2024-03-01 23:59:59.950\n3,-4.25,2024-03-02 00:00:00.050\n",
        "y,x\ngain 1,10\n2,1.5\n-4.25,3\n",
        "x,y\n1,5,2,0\n3,0,-4,25\n",
    ],
)
def test_an_untidy_file_gives_the_clean_files_samples(read, text):
    np.testing.assert_array_equal(read(text), [[1.5, 2], [3, -4.25]])


def test_empty_cells_are_gaps(read):
    np.testing.assert_array_equal(read("x,y\n1.5,\n,2\nNaN,NaN\nn/a,3\n"), [[1.5, NAN], [NAN, 2], [NAN, NAN], [NAN, 3]])


def test_an_ambiguous_row_is_a_gap(read):
    np.testing.assert_array_equal(read("x,y\n1,5,2,5\n0,12,0\n1,5,2,5\n"), [[1.5, 2.5], [NAN, NAN], [1.5, 2.5]])


@pytest.mark.parametrize("damaged", ["3,over", "3", "3,4.51.5,2", "3,#####"])
def test_a_rare_damaged_row_is_a_gap(read, damaged):
    samples = read("x,y\n" + "1.5,2\n" * 30 + f"{damaged}\n" + "1.5,2\n" * 30)
    np.testing.assert_array_equal(samples, [[1.5, 2]] * 30 + [[NAN, NAN]] + [[1.5, 2]] * 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1.5,2\n1.5,2\n3,over\n4,5\n", "line 4: 'over' is not a number"),
        ("time,x,y\n0.0O,1,2\n0.1,1,2\n0.2,1,2\n", "line 2: '0.0O' is not a number"),
        ("x,y\n1.5,2\n1.5,2\n3,5,4\n4.5,5\n", "line 4: has 3 cells"),
        ("x;y\n1;2\n3\n4;5\n", "line 3: has 1 cell"),
        ("1,9,3\n4,5,6\n", "3 columns without names, but site.toml has 2"),
        ("a,b\n1,2\n", "none of the channels in site.toml, only a, b"),
        ("x,x,y\n1,2,3\n", "could be any of its columns 1, 2"),
        ("time,x,y\n0.2,1,2\n0.1,1,2\n0.0,1,2\n", "runs backwards"),
        ("x,y\n", "no rows of numbers"),
        ("x,y\n" + "1.5,2\n" * 50 + "Fx,Fy\n" + "1.5,2\n" * 50, "line 52: 'Fx' is not a number"),
        ("x,y\n[N],[N]\n" + "1.5,2\n" * 50 + "x,y\n[V],[V]\n" + "1.5,2\n" * 50, r"line 54: '\[V\]' is not"),
        ("x,y\n" + "1.5,2\n1.5,2\n3,over\n" * 40, "line 10: 'over' is not a number"),
        (",".join(["1"] * 1100) + "\n", "more than 1,024 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_trusted_is_refused_with_its_place(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@given(
    st.lists(st.one_of(st.just(0.0), st.floats(-999, 999).map(lambda value: round(value, 3))), min_size=2, max_size=6)
)
def test_a_row_with_commas_for_both_is_read_rightly_or_not_at_all(values):
    pieces = ",".join(f"{value:.3f}".replace(".", ",") if value else "0" for value in values).split(",")
    try:
        assert [float(each) for each in join_decimals(pieces, len(values))] == values
    except ValueError:
        assert 0 in values


def test_rounded_time_stamps_give_the_round_rate(tmp_path):
    (path := tmp_path / "a.csv").write_text("t,x\n" + "".join(f"{n / 25600:.4f},1\n" for n in range(20000)))
    assert describe(path)[1] == 25600


def test_a_pause_does_not_change_the_rate(tmp_path):
    (path := tmp_path / "a.csv").write_text("t,x\n" + "".join(f"{n / 100 + 60 * (n > 50)},1\n" for n in range(100)))
    assert describe(path)[1] == 100


def test_times_without_a_unit_may_be_milliseconds_but_not_another_rate(read):
    text = "time,x,y\n" + "".join(f"{4 * n},1,2\n" for n in range(50))
    assert len(read(text, rate_hz=250)) == 50
    with pytest.raises(ConflictError):
        read(text, rate_hz=500)


@pytest.mark.parametrize("time", ["#####", "#VALUE!", "--:--", "0.0O", "2024-03-01 1O:00:00"])
@pytest.mark.parametrize("row", [0, 20])
def test_a_row_whose_time_is_damaged_is_a_gap_and_keeps_the_others_at_their_times(read, time, row):
    rows = [f"{time if n == row else n / 10},{n},2\n" for n in range(40)]
    expected = [[NAN, NAN] if n == row else [n, 2] for n in range(40)]
    np.testing.assert_array_equal(read("time,x,y\n" + "".join(rows)), expected)


@pytest.mark.parametrize(
    ("top", "notes"),
    [
        ("time,x\nERR,1\n", ["line 2 is not read as a sample, as 'ERR' is not a number. If it is one, correct it"]),
        ("time,x\n0.0,over\n", ["line 2 is not read as a sample, as 'over' is not a number. If it is one, correct it"]),
        ("time,x\nRange:,10\n", []),
        ("Gain,10\ntime,x\n", []),
        ("Sampling rate [Hz],10\n", []),
    ],
)
def test_a_row_above_the_data_that_may_be_a_sample_is_named(tmp_path, top, notes):
    (path := tmp_path / "a.csv").write_text(top + "".join(f"{n / 10},1\n" for n in range(1, 40)))
    assert [each.cause for each in describe(path)[0].notes] == notes


@pytest.mark.parametrize("top", ["2024-03-01 Test 4", "2024-03-01 12:00", "3 channels", "---", "###"])
def test_a_row_of_properties_above_the_names_is_no_damaged_sample(read, top):
    rows = "".join(f"{n / 10};{n};2\n" for n in range(40))
    np.testing.assert_array_equal(read(f"{top};1000;3\ntime;x;y\n{rows}"), [[n, 2] for n in range(40)])


@pytest.mark.parametrize("title", ["### pass 2", "### pass 2 of 3"])
def test_a_title_among_the_samples_is_a_comment_and_no_gap(read, title):
    rows = [f"{n / 10} {n} 2" for n in range(40)]
    text = "\n".join(["time x y", *rows[:20], title, *rows[20:]])
    np.testing.assert_array_equal(read(text), [[n, 2] for n in range(40)])


def test_plain_ascii_is_read_without_the_detector_of_encodings(tmp_path, monkeypatch):
    monkeypatch.delattr(chardet, "detect")
    (path := tmp_path / "cut.csv").write_bytes(b"Fx\r\n1.5\r\n2.5\r\n")
    assert read_recording(Source(path, (Channel("Fx", "force"),), 1000)).samples.tolist() == [[1.5, 2.5]]

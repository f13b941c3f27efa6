import pytest

from fedwear_common.errors import UserError


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2+3*4", 14),
        ("[2+3]*4", 20),
        ("20-4-6", 10),
        ("24/4/3", 2),
        ("3--2", 5),
        ("10*SIN[30]+COS[60]", 5.5),
        ("ATAN[1]/[-1]", 135),
        ("ATAN[-1,1]", 315),
        ("SQRT[ABS[-16]]", 4),
        ("ROUND[2.5]", 3),
        ("FIX[-1.7]+FUP[-1.2]+10", 7),
        ("17 MOD 5", 2),
        ("[6 AND 3] + [4 OR 1] + [1 XOR 3]", 9),
        ("#[100+1]+#0", 7),
    ],
)
def test_expressions(run, expression, value):
    assert run(f"#101=7\n#1={expression}\nG1 X-#1").tools[0].feed_length_mm == pytest.approx(value)


@pytest.mark.parametrize(
    ("blocks", "length_mm"),
    [
        ("#1=0\nWHILE [#1 LT 3] DO1\n#2=0\nWHILE[#2LT4]DO2\nG91G1X1.\n#2=#2+1\nEND2\n#1=#1+1\nEND1", 12),
        ("#1=0\nN5 #1=#1+1\nG91 G1 X#1\nIF [#1 LE 3] GOTO 5", 10),
        ("#1=2\nIF [[#1 GT 1] AND [#1 NE 3]] THEN #1=8\nIF [#1 EQ 0] THEN #1=1\nG1 X#1", 8),
        ("GOTO 9\nG68 R45.\nN9 G1 X1.", 1),
        ("M98 P200 L3\nM30\nO200\nG91 G1 X5.\nM99", 15),
        ("M98 P40200\nM30\nO0200\nG91 G1 X5.\nM99", 20),
        ("M97 P50 L2\nM30\nN50 G91 G1 X5.\nM99", 10),
        ("M98 P2\nG1 X90.\nN7 G1 X2.\nM30\nO2\nM99 P7", 2),
        ("#1=1\nG65 P9 A20. X3.\nG1 Y#1\nM30\nO9\nG1 X[#1+#24] Y#25\n#1=50\nM99", 24),
        ("G65 P9\nM30\nO9\nIF [#1 EQ #0] THEN #1=6\nG1 X#1\nM99", 6),
        ("G1 X1.\nM30\nX99.", 1),
        ("G1 X1.\nM99", 1),
    ],
)
def test_jumps_loops_and_calls(run, blocks, length_mm):
    assert run(blocks, end="\nM30" if "M99" not in blocks else "").tools[0].feed_length_mm == pytest.approx(length_mm)


def test_a_variable_that_the_control_holds_must_be_given(run):
    with pytest.raises(UserError, match=r"line 6: #510 is read before it is set.*--variable 510="):
        run("G1 X#510")
    assert run("G1 X#510", variables=["#510=12,5"]).tools[0].feed_length_mm == 12.5


def test_block_delete(run):
    assert run("G1 X1.\n/X5.").tools[0].feed_length_mm == 5
    assert run("G1 X1.\n/X5.", block_delete=True).tools[0].feed_length_mm == 1

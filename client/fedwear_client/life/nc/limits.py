"""How large a program may be. Controls allow less nesting than this; the rest bounds time and memory."""

MAX_BYTES = 20_000_000
MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 2_000
MAX_BRACKET_DEPTH = 20
MAX_LOOP_DEPTH = 10
MAX_CALL_DEPTH = 15
MAX_REPEATED_BLOCKS = 300_000
MAX_HOLES = 100_000
MAX_PROBLEMS = 20
MAX_WORD_VALUE = 99_999_999.0  # a Fanuc word has eight digits
MAX_VARIABLE_VALUE = 1e47  # the range of a Fanuc variable

"""Fanuc-style milling programs: from text to moves, and from moves to what each tool does.

`program.read_program` runs the stages in order: `syntax` parses lines, `flow` follows loops and calls, `machine` turns
blocks into moves, and `compensation` offsets them by the tool's radius. `summary` then adds them up by tool.
"""

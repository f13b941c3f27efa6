"""Proposing the channels and the sample rate from what the recordings say about themselves."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median_low
from typing import get_args

from fedwear_client.onboarding.questions import Answers, Interview
from fedwear_client.onboarding.vocabulary import kind_of
from fedwear_common.data.folder.site_file import ChannelSettings
from fedwear_common.data.layout import Layout
from fedwear_common.data.names import listing, name_key
from fedwear_common.data.site import ChannelKind
from fedwear_common.data.tables.numbers import MARKS, parse_number
from fedwear_common.data.timing import RATE_TOLERANCE
from fedwear_common.errors import Problem, UserError

SKIP = "skip"
_COUNTERS = frozenset({"index", "sample", "samples", "nr", "no", "n", "id", "unnamed0"})


def columns_of(layout: Layout) -> frozenset[str]:
    return frozenset(name_key(layout.column(index)) for index in layout.measured)


def usual_layout(recordings: Mapping[Path, tuple[Layout, float | None]]) -> Layout:
    layouts = [layout for layout, _ in recordings.values()]
    usual = Counter(map(columns_of, layouts)).most_common(1)[0][0]
    return next(layout for layout in layouts if columns_of(layout) == usual)


def propose_channels(layout: Layout, answers: Answers, interview: Interview) -> dict[str, ChannelSettings]:
    columns = {layout.column(index): layout.signals[index] for index in layout.measured}
    given = {name_key(column): answer for column, answer in answers.channels.items()}
    if unknown := [each for each in answers.channels if name_key(each) not in map(name_key, columns)]:
        cause = f"the recordings have no column {listing(unknown)}"
        raise UserError(Problem("--channel", cause, f"They have {listing(columns)}."))
    rates_hz = Counter(signal.sample_rate_hz for signal in columns.values())
    channels: dict[str, ChannelSettings] = {}
    for column, signal in columns.items():
        name, kind = column if not column.isdecimal() else f"channel_{column}", kind_of(column, signal.unit)
        answer = given.get(name_key(column))
        is_slower = signal.sample_rate_hz != rates_hz.most_common(1)[0][0]
        if answer is None and name_key(column) in _COUNTERS:
            continue
        if answer is None and kind and not is_slower:
            answer = f"{name}:{kind}"
        default = SKIP if is_slower else f"{name}:other"
        question = f"What is column {column!r} (NAME:KIND, NAME:KIND:UNIT or {SKIP})?"
        parse = _channel_parser(name, channels)
        if chosen := interview.ask(question, f"--channel '{column}=...'", answer, parse, default):
            name, kind, unit = chosen
            where = None if name == column else int(column) if column.isdecimal() else column
            channels[name] = ChannelSettings(kind=kind, unit=unit or signal.unit, column=where)
    return channels


def _channel_parser(
    own_name: str, taken: Mapping[str, object]
) -> Callable[[str], tuple[str, ChannelKind, str | None] | None]:
    kinds = get_args(ChannelKind)

    def parse(answer: str) -> tuple[str, ChannelKind, str | None] | None:
        if answer.lower() == SKIP:
            return None
        parts = [part.strip() for part in answer.split(":")]
        at = max((index for index, part in enumerate(parts) if part.lower() in kinds), default=None)
        if at is None:
            raise ValueError(f"Give a kind, like Fx:force:N. The kinds are {', '.join(kinds)}.")
        name = ":".join(parts[:at]) or own_name
        if name in taken:
            raise ValueError(f"Another channel is already called {name}.")
        return name, kinds[kinds.index(parts[at].lower())], ":".join(parts[at + 1 :]) or None

    return parse


def propose_rate_hz(stated_hz: list[float | None], answers: Answers, interview: Interview) -> float | None:
    """None where the files state different rates, so that each keeps its own."""
    rates_hz = [rate for rate in stated_hz if rate]
    if rates_hz and answers.sample_rate_hz is None:
        usual_hz = median_low(rates_hz)
        is_one_rate = all(abs(rate / usual_hz - 1) <= RATE_TOLERANCE for rate in rates_hz)
        return usual_hz if is_one_rate else None
    question = "What is the recordings' sample rate, in Hz?"
    return interview.ask(question, "--sample-rate-hz", answers.sample_rate_hz, number_between(1, 1e7))


def number_between(low: float, high: float) -> Callable[[str], float]:
    def parse(answer: str) -> float:
        meanings = [each for each in {parse_number(answer, mark) for mark in MARKS} if each is not None]
        if len(meanings) != 1 or not low <= meanings[0] <= high:
            raise ValueError(f"Give a number from {low:.0f} to {high:.0f}, without a thousands separator.")
        return meanings[0]

    return parse

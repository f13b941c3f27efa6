"""The charts of a tool's page."""

from itertools import chain

from fedwear_client.service.assessor import Assessment
from fedwear_client.store.waveform import Waveform
from fedwear_common.web import charts
from fedwear_common.web.charts import Figure, Trace

RED = "#b3261e"
_CHANNEL_HEIGHT = 64


def wear_chart(assessment: Assessment) -> Figure:
    """Readings, estimates and forecast against the limit. Where the model is in doubt, there is no forecast."""
    cuts, seen, limit_um = assessment.tool_log.tool.cuts, assessment.seen, assessment.limit_um
    ages, in_minutes = _ages(assessment)
    traces: list[Trace] = []
    top_um, end = limit_um, ages[-1]
    if seen:
        now = seen.outlook
        wear, low, high = seen.wear_um.round(1).tolist()
        traces += [charts.band("9 in 10 lie here", ages, low, high, charts.BLUE)]
        traces += [charts.line("Estimate", ages, wear, charts.BLUE)]
        top_um = max(top_um, *wear)
        if assessment.advice.is_sure and assessment.tool_log.is_in_use and now.forecast.left.high > 0:
            future = [[round(each, 2) for each in row] for row in (now.age, now.wear_um, now.low_um, now.high_um)]
            traces += [charts.band("", future[0], future[2], future[3], charts.GREY) | {"showlegend": False}]
            traces += [charts.line("Forecast", future[0], future[1], charts.INK, dash="dot")]
            end = future[0][-1]
    for name, is_adhesion in (("Reading", False), ("Built-up edge", True)):
        read = [
            (age, c.wear_um) for age, c in zip(ages, cuts, strict=True) if (c.wear_type == "adhesion") == is_adhesion
        ]
        if points := [(age, wear_um) for age, wear_um in read if wear_um is not None]:
            traces.append(
                charts.dots(name, [p[0] for p in points], [p[1] for p in points], size=10, hollow=is_adhesion)
            )
            top_um = max(top_um, *(p[1] for p in points))
    x_title = "cutting time (min)" if in_minutes else "cuts made"
    figure = charts.plot(traces, x_title=x_title, y_title="flank wear (µm)", height=360)
    label = {"text": f"limit {limit_um:g} µm", "textposition": "start", "yanchor": "bottom", "font": {"color": RED}}
    limit = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": limit_um, "y1": limit_um, "label": label}
    figure["layout"] |= {"shapes": [limit | {"line": {"color": RED, "width": 1.5, "dash": "dash"}}], "dragmode": False}
    figure["layout"]["yaxis"]["range"] = [0, 1.25 * top_um]
    figure["layout"]["xaxis"]["range"] = [0, 1.04 * end or 1]
    return figure


def _ages(assessment: Assessment) -> tuple[list[float], bool]:
    cuts = assessment.tool_log.tool.cuts
    if seen := assessment.seen:
        return seen.record.history.age.round(3).tolist(), seen.outlook.forecast.minutes is not None
    times = [cut.cutting_time_min for cut in cuts if cut.cutting_time_min is not None]
    return (times, True) if len(times) == len(cuts) else ([cut.number - cuts[0].number + 1 for cut in cuts], False)


def waveform_chart(waveform: Waveform) -> Figure:
    """A strip for each channel over one time axis, with the active cut shaded."""
    count, times_s = len(waveform.channels), [time for time in waveform.times_s for _ in range(2)]
    figure = charts.plot([], x_title="time (s)", y_title="", height=70 + _CHANNEL_HEIGHT * count, legend=False)
    layout, notes = figure["layout"], []
    for row, channel in enumerate(waveform.channels):
        axis, top = str(row + 1) if row else "", 1 - row / count
        values = list(chain.from_iterable(zip(channel.low, channel.high, strict=True)))
        style = {"color": RED if channel.fault else charts.BLUE, "width": 1}
        trace = charts.line(channel.name, times_s, values, charts.BLUE)
        figure["data"].append(trace | {"yaxis": f"y{axis}", "line": style, "hovertemplate": "%{y:.4g}"})
        layout[f"yaxis{axis}"] = {
            "domain": [max(top - 1 / count, 0), top - 0.28 / count],
            "nticks": 3,
            "showgrid": False,
            "zeroline": False,
            "automargin": True,
            "tickfont": {"size": 10, "color": charts.GREY},
        }
        title = " ".join(filter(None, (channel.name, channel.unit and f"({channel.unit})", channel.fault)))
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "top"}
        notes.append(place | {"text": charts.as_text(title), "showarrow": False, "font": {"size": 11}})
    start_s, end_s = waveform.active_s
    shade = {"type": "rect", "yref": "paper", "x0": start_s, "x1": end_s, "y0": 0, "y1": 1, "layer": "below"}
    layout["xaxis"] |= {"anchor": f"y{count}" if count > 1 else "y", "showgrid": False}
    shapes = [shade | {"fillcolor": f"{charts.SKY}26", "line": {"width": 0}}]
    layout |= {"annotations": notes, "shapes": shapes, "dragmode": False}
    return figure

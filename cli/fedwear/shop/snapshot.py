"""The shop as its sites know it: readings, not true wear."""

from dataclasses import replace

from fedwear.shop.design import Design
from fedwear.shop.history import Life, Plant, plants
from fedwear.shop.sensors import FEATURES, summarise
from fedwear_common.data.site import Cut, Site, Tool

NAME = "simulated-shop"
PARAMETERS = ("speed_m_min", "fz_mm", "ap_mm", "material")


def shop_in_memory(design: Design) -> Site:
    """The whole shop as one dataset with a `site` label. Recordings need files, so per-cut features stand in."""
    design = replace(design, sensors="features") if design.sensors == "recordings" else design
    tools = (as_tool(design, plant, life) for plant in plants(design) for life in plant.lives)
    return without_tools(design).with_tools(tools)


def without_tools(design: Design) -> Site:
    return Site(
        name=NAME,
        wear_limit_um=design.wear_limit_um,
        tools=(),
        parameters=PARAMETERS,
        features=FEATURES if design.sensors == "features" else (),
        simulated=True,
    )


def as_tool(design: Design, plant: Plant, life: Life) -> Tool:
    """All that a site notes of a tool, but for its recordings."""
    job = life.job
    conditions: tuple[float | str, ...] = (job.speed_m_min, job.feed_per_tooth_mm, job.depth_mm, job.material.name)
    cuts = tuple(
        Cut(
            number=cut.number,
            cutting_time_min=cut.cutting_time_min,
            wear_um=cut.reading_um,
            parameters=dict(zip(PARAMETERS, conditions, strict=True)),
            features=summarise(plant, job, cut) if design.sensors == "features" else {},
        )
        for cut in life.passes
    )
    return Tool(
        name=life.name,
        cuts=cuts,
        tool_type=job.cutter.name,
        diameter_mm=job.cutter.diameter_mm,
        teeth=job.cutter.teeth,
        prior_time_min=life.prior_time_min,
        end_reason=life.end_reason,
        labels={"site": plant.name},
    )

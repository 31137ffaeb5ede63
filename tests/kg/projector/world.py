"""A small made-up country: 36 square zones in 4 districts."""

import shlex
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely

from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.projection import Selection
from kgml.kg.projector import project
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import RECORD, SITE, UNIT

ZONES = [f"z{row}{column}" for row in range(6) for column in range(6)]
DISTRICT = {zone: "NS"[int(zone[1]) < 3] + "WE"[int(zone[2]) >= 3] for zone in ZONES}
DISTRICTS = sorted(set(DISTRICT.values()))


def square(zone):
    row, column = int(zone[1]), int(zone[2])
    return shapely.box(column / 100, 55 + row / 100, (column + 1) / 100, 55 + (row + 1) / 100)


def geography(shapes=ZONES, parents=True, **more):
    places = pd.DataFrame({"level": ["zones"] * 36 + ["districts"] * 4}, ZONES + DISTRICTS)
    places["geometry"] = [square(place) if place in shapes else None for place in places.index]
    pairs = pd.DataFrame(list(DISTRICT.items()), columns=["place", "parent"])
    return Geography.of(places, pairs if parents else None, **more)


def noise(seed, size=36):
    return np.random.default_rng(seed).uniform(10, 90, size)


def rows(area=ZONES, period="2020", **columns):
    return pd.DataFrame({"area": area, "period": period, **columns})


def cube(iri, *parts, dimensions=(), attributes=(), **fields):
    table = pd.concat(parts, ignore_index=True).rename(columns={"unit": UNIT})
    dimensions, attributes = (
        ("area", "period", *dimensions),
        (*attributes, *([UNIT] if UNIT in table else [])),
    )
    measures = tuple(name for name in table if name not in (*dimensions, *attributes))
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    table = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    return Cube(Structure(iri, dimensions, measures, attributes, "area", "period", **fields), table)


def sales(count=300, seed=0, iri="sales", prefix="s", **columns):
    """Sales at the middles of the zones, with the sites' geography."""
    random = np.random.default_rng(seed)
    size = random.uniform(30, 150, count)
    zone = random.choice(ZONES, count)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 1095, count), "D")
    table = pd.DataFrame(
        {
            RECORD: [f"{n:04}" for n in range(count)],
            SITE: [prefix + name for name in zone],
            "date": days.strftime("%Y-%m-%d"),
            "agent": random.choice(["Ash", "Birch"], count),
            "price": size * random.uniform(1000, 4000, count),
            "size": size,
            "kind": random.choice(["flat", "house"], count),
        }
    ).assign(**columns)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    measures = tuple(table.columns[4:])
    structure = Structure(iri, (RECORD, "date"), measures, (SITE, "agent"), None, "date", "price")
    points = pd.DataFrame(
        {"geometry": [square(name).centroid for name in ZONES]}, [prefix + z for z in ZONES]
    )
    return Cube(structure, table), Geography.union([geography(), Geography.of(points)])


@dataclass(frozen=True, eq=False)
class Watched(Holdings):
    """Counts the observations that are read of each cube."""

    fetched: dict = field(default_factory=dict)

    def structure(self, iri):
        return super().read(iri).structure

    def periods(self, iri):
        return super().read(iri).codes("period")

    def read(self, iri, where=None):
        found = super().read(iri, where)
        self.fetched[iri] = self.fetched.get(iri, 0) + len(found.table)
        return found


def run(*cubes, places=None, past_only=False, fields=(), **flags):
    source = Holdings(cubes, geography() if places is None else places, fields=fields)
    return project(source, cubes[0].structure.iri, Selection.parse(flags), past_only=past_only)


def pasted(error):
    """The flags of a question's example, as a shell would pass them."""
    words = shlex.split(str(error.value).rpartition("For example, add: ")[2])
    flags = {}
    for name, value in zip(words[::2], words[1::2], strict=True):
        flags.setdefault(name[2:], []).append(value)
    return {name: values if name in ("where", "missing") else values[0] for name, values in flags.items()}


def said(projection):
    return "\n".join(note.text for note in projection.account)


def left_out(projection):
    return dict(projection.tables["left_out"].to_numpy())


def assert_same_graph(a, b):
    for part in ("nodes", "features", "sites", "edges"):
        pd.testing.assert_frame_equal(getattr(a, part), getattr(b, part))
    assert (a.kind, a.crs, a.rule, a.levels) == (b.kind, b.crs, b.rule, b.levels)

"""Opening sources that were read before."""

from pathlib import Path

from benchmarks.job import Clock, Job, scotland


def reopen(folder: Path, clock: Clock) -> list[int]:
    from kgml.loaders.reading import Reading
    from kgml.loaders.sources import open_sources

    reading = Reading.parse({"cube": "house-sales-prices", "source": scotland()})
    open_sources(reading)
    with clock():
        source = open_sources(reading).source
        return [sum(len(source.read(cube).table) for cube in source.titles()), len(source.geography().places)]


JOBS = [Job("reopen", "Open the 12 Scottish cubes and their geometry from the cache", reopen, limit_s=1.0)]

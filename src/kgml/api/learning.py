"""Train models on a cube, and apply a run to new places or periods."""

import itertools
import os
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.base.errors import UsageError
from kgml.base.files import is_being_written, writing_folder
from kgml.publish.report import write_report
from kgml.run import Run, check_replaceable
from kgml.study.explaining import drivers
from kgml.study.prepare import prepare
from kgml.study.settings import Study
from kgml.study.training import write_run

PathLike = str | os.PathLike[str]


def free_folder() -> Path:
    names = itertools.chain(["run"], (f"run-{number}" for number in itertools.count(2)))
    return next(path for path in map(Path, names) if not (is_being_written(path) or path.exists()))


def train(cube: Any = None, *, output: PathLike | None = None, **options: Any) -> Run:
    """Project a cube, fit every model on the same folds, and write the run to the folder `output`.

    The keywords are the flags of `kgml train`: `source`, `measure`, `period`, `where`, `model`, `split`
    and the rest. With no `output`, the folder is the first of run, run-2, ... that is free.
    """
    study = Study.parse({"cube": cube, **options})
    folder = free_folder() if output is None else Path(output)
    check_replaceable(folder)
    study.models()
    study.chosen_device()
    with writing_folder(folder.resolve()) as fresh:
        projection = prepare(study)
        run = write_run(study, projection, fresh)
        if len(run.graph.features.columns):
            run.add_tables({"drivers": drivers(run, study)})
        if study.grouping is not None:
            from kgml.api.analysing import diagnostics

            run.add_tables(diagnostics(study, projection))
        write_report(run)
        check_replaceable(folder)
    return Run(folder)


def predict(
    run: PathLike,
    *,
    period: str | int | None = None,
    model: str | list[str] | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Predict with a finished run: at the areas or sales of `source`, or in a later `period`.

    With neither, it predicts the run's own nodes that have no target. Each row has a 90% interval, and
    under "outside" the inputs that lie beyond what the run has seen. The default model is the best one.
    """
    from kgml.kg.projection import Selection
    from kgml.kg.projector import extend
    from kgml.loaders.reading import Reading
    from kgml.loaders.sources import open_sources
    from kgml.study.predicting import predict_nodes

    opened = Run(run)
    models = opened.chosen(model)
    study = Study.parse(opened.study)
    given = Reading.parse(options)
    source, cube = None, None
    if given.source or given.cube is not None:
        habits = study.model_dump(include={"area", "time", "crs", "column", "language"}, exclude_unset=True)
        tables = [path for path in study.locations if isinstance(path, str) and Path(path).is_file()]
        sources = open_sources(Reading.parse(habits | {"locations": tables} | options))
        source, cube = sources.source, sources.cube
    if source is None and period is None:
        graph, nodes, stated = opened.graph, opened.final_fold.test, None
        if nodes.empty:
            raise UsageError(
                "Every node of this run has a target. Give --source for new places, or --period."
            )
    else:
        when = None if period is None else str(period)
        graph, nodes, stated = extend(opened.projection, study.part(Selection), source, cube, when)
    table = predict_nodes(opened, graph, nodes, models, stated)
    if output is not None:
        from kgml.kg.export import write_table

        write_table(table, graph, Path(output))
    return table

"""Ablation of a run's features."""

import os
from typing import Any

import pandas as pd

from kgml.analysis.ablation import ablation, feature_groups
from kgml.analysis.fitting import cross_validate
from kgml.analysis.scores import held_out
from kgml.base.errors import UsageError
from kgml.base.settings import Texts
from kgml.base.workers import Workers
from kgml.publish.report import write_report
from kgml.run import Run
from kgml.study.settings import Names


class Ablating(Workers):
    """Each field is the flag of the same name."""

    model: Names = ()
    drop: Texts = ()


def ablate(run: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Fit a run's best model, or `model`, again without each group of features in `drop`.

    The folds and the graph stay as they are, so each difference is paired. By default the groups are the
    single features or, where there are many, their cubes. The table is stored in the run.
    """
    opened, asked = Run(run), Ablating.parse(options)
    groups = feature_groups(opened.graph, asked.drop)
    if not groups:
        raise UsageError("This run has no features to drop.")
    models = {name: opened.model(name) for name in opened.chosen(asked.model)}
    problem, folds, seed = opened.problem, opened.folds(), opened.study.get("seed", 0)
    if opened.study.get("tune"):
        # The run's own predictions come from other settings in each fold.
        full = cross_validate(problem, models, folds, seed, asked)
    else:
        full = held_out(opened.predictions[opened.predictions["split"] == opened.splits[0]])
    table = ablation(problem, models, folds, groups, full, seed, asked)
    stored = pd.concat([opened.tables.get("ablation"), table], ignore_index=True)
    opened.add_tables({"ablation": stored.drop_duplicates(["model", "dropped"], keep="last")})
    write_report(opened)
    return table

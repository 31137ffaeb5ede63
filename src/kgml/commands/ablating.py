"""kgml ablate."""

from typing import Annotated, Any

from kgml.commands.options import Many, RunFolder, command, flag, worker_flags
from kgml.commands.screen import Screen


def _ablate_flags(
    drop: Annotated[Many, flag("A,B", "Features, cubes or wildcards to drop together. Repeats.")] = None,
    model: Annotated[Many, flag("NAME", "A model of the run, or all. Default: the best. Repeats.")] = None,
) -> None: ...


@command(_ablate_flags, worker_flags)
def ablate(screen: Screen, run: RunFolder, **options: Any) -> None:
    """Measure what a model loses without some features, on the same folds.

    Example: kgml ablate run --model ols
    """
    from kgml.api.ablating import ablate

    table = ablate(run, **options)
    shown = table[["model", "dropped", "full", "value", "difference", "lower", "upper"]].round(4)
    title = f"Held-out {table['metric'][0]} on the {table['split'][0]} split, with 95% intervals of the difference"
    screen.table(shown.rename(columns={"full": "with", "value": "without"}), title)
    screen.result(table)

"""kgml explain."""

import shlex
from typing import Annotated, Any

from kgml.commands.options import Many, One, RunFolder, command, flag, worker_flags
from kgml.commands.screen import Screen


def _explain_flags(
    model: Annotated[Many, flag("NAME", "A model of the run. Default: all but baselines. Repeats.")] = None,
    method: Annotated[
        Many, flag("NAME", "An explainer, or all. Default: each model's best. Repeats.")
    ] = None,
    node: Annotated[Many, flag("ID", "Explain this place alone, by code, name or IRI. Repeats.")] = None,
    set: Annotated[Many, flag("METHOD.KEY=VALUE", "Change an explainer's setting. Repeats.")] = None,
    of_class: Annotated[One, flag("CLASS", "The class whose probability to explain.")] = None,
) -> None: ...


@command(_explain_flags, worker_flags)
def explain(screen: Screen, run: RunFolder, **options: Any) -> None:
    """Say why each model predicts what it does, at every place.

    Example: kgml explain run --model xgboost --node Fulton
    """
    from kgml.api.explaining import explain

    found = explain(run, **options)
    ranking, checks = found.ranking, found.checks
    for account in found.accounts:
        screen.say(f"\n{account}")
    if not found.accounts:
        screen.table(
            ranking.head(15).rename(columns=lambda name: name.replace(" ", "\n")), "Rank of each feature"
        )
        shown = checks.drop(columns=["scale", "deletion_top", "deletion_random"], errors="ignore").round(2)
        screen.table(shown.rename(columns=lambda name: name.replace("_", " ")), "Checks")
        screen.say("\nDeletion ratio: how much more the top features move a prediction than random ones do.")
        screen.say(
            f"Next: kgml explain {shlex.quote(run)} --node NAME, or kgml publish {shlex.quote(run)} -o results.ttl"
        )
    by_node = {"accounts": found.accounts, "values": found.values} if found.accounts else {}
    screen.result({"explanations": checks, "ranking": ranking, **by_node})

"""From the features on offer to those that the graph gets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError, listed
from kgml.kg.indicator import Indicator
from kgml.kg.projection import Selection
from kgml.kg.projector import naming, restating, words
from kgml.kg.projector.account import Account, counted, flag
from kgml.kg.projector.columns import Column
from kgml.kg.projector.draft import Draft, Feature
from kgml.kg.projector.target import sentinels
from kgml.kg.terms import folded

MOST_CLASSES = 100


def divide(
    target: pd.Series,
    indicator: Indicator,
    features: Sequence[Feature],
    per: str,
    account: Account,
    logged: bool,
) -> tuple[pd.Series, Indicator]:
    """The target over the feature that --per names. The target's own cube, and its own slice, come first."""
    names = naming.pick([per], features, "measure or feature")
    found = [feature for feature in features if feature.name in names]
    found = [f for f in found if f.indicator.cube == indicator.cube] or found
    found = [f for f in found if f.indicator.codes == indicator.codes] or found
    if len(found) > 1:
        raise UsageError(
            f'--per "{per}" names several. Choose one: {listed(flag("per", f.name) for f in found)}'
        )
    divisor = found[0]
    if target.dtype.kind != "f" or divisor.values.dtype.kind != "f":
        raise UsageError(f'--per divides numbers, and "{indicator.label}" or "{divisor.name}" holds classes.')
    by = divisor.values
    divided = target - np.log(by.where(by > 0)) if logged else target / by.where(by != 0)
    lost = target.count() - divided.count()
    text = f"The target is divided by {divisor.name}" + (
        f", which {counted(lost, 'node')} lack." if lost else "."
    )
    account.note("target", text, "--per")
    below = divisor.indicator.unit_label or divisor.name
    unit = f"{indicator.unit_label} per {below}" if indicator.unit_label else None
    return divided, replace(
        indicator, label=f"{indicator.label} per {divisor.name}", unit=None, unit_label=unit
    )


def screen(
    features: Sequence[Feature],
    draft: Draft,
    column: Column,
    targets: Sequence[pd.Series],
    selection: Selection,
    account: Account,
) -> tuple[list[Feature], list[Feature]]:
    """The features to use, and those that the user set aside, which can still group the nodes."""
    what, names = "feature or cube", {feature.name for feature in features}
    wanted = names & naming.pick(selection.keep, features, what) if selection.keep else set(names)
    if selection.features:
        # A sale's own columns, its time and the distances that --near asks for belong to no other cube.
        wanted &= naming.pick(selection.features, features, what) | {
            f.name for f in features if f.indicator.cube is None or f in draft.features
        }
    wanted -= naming.pick(selection.drop, features, what)
    insisted = {name for name in wanted if folded(name) in map(folded, selection.keep)}

    reasons = restating.by_structure(features, column)
    unwanted = [feature for feature in features if feature.name not in wanted]
    account.leave_out([feature.name for feature in unwanted], "as asked", "--features, --keep, --drop")
    carried = [feature for feature in unwanted if feature.name not in reasons]
    features = [_cleaned(feature, account) for feature in features if feature.name in wanted]
    flaws = {feature.name: flaw for feature in features if (flaw := _flaw(feature.values))}
    reasons = {name: reason for name, reason in reasons.items() if name in wanted - insisted}
    table = {f.name: f.values for f in features if f.name not in {*flaws, *reasons, *insisted}}
    for target in targets:
        rest = (
            pd.DataFrame(table, target.index).drop(columns=list(reasons), errors="ignore").sort_index(axis=1)
        )
        reasons |= restating.by_number(rest, target, draft.nodes["period"], column.label)
        reasons |= restating.by_parents([f for f in features if f.name in rest], target, draft)
    for reason in dict.fromkeys(reasons.values()):
        these = [name for name in reasons if reasons[name] == reason]
        account.leave_out(these, reason, f"--keep '*' {flag('keep', min(these))}")
    flaws = {name: flaw for name, flaw in flaws.items() if name not in reasons and name not in insisted}
    for flaw in dict.fromkeys(flaws.values()):
        account.leave_out([name for name in flaws if flaws[name] == flaw], flaw)
    carried += [f for f in features if f.name in flaws and f.values.nunique() > 1]
    return [f for f in features if f.name not in reasons and f.name not in flaws], carried


def _flaw(values: pd.Series) -> str | None:
    distinct = values.nunique()
    if distinct <= 1:
        return "the same at every node" if distinct else "no value at any node"
    return (
        f"more than {MOST_CLASSES} classes" if values.dtype.kind != "f" and distinct > MOST_CLASSES else None
    )


def without_codes(feature: Feature) -> tuple[Feature, list[float]]:
    """A feature's far-off codes, such as -9999, as missing. Zeros are left alone."""
    values = feature.values
    if values.dtype.kind != "f" or not (values.min() <= -99 or values.max() >= 9999):
        return feature, []
    codes = [code for code in sentinels(values) if code <= -99 or code >= 9999]
    return replace(feature, values=values.mask(values.isin(codes))), codes


def _cleaned(feature: Feature, account: Account) -> Feature:
    feature, codes = without_codes(feature)
    if codes:
        account.note(
            "missing", f"In {feature.name}, {listed(f'{code:.15g}' for code in codes)} is read as missing."
        )
    return feature


def describe(
    features: Sequence[Feature], draft: Draft, selection: Selection, past_only: bool, account: Account
) -> None:
    """Say where the features came from, and list them."""
    cubes = Counter(words.short_title(f.structure) if f.structure else f.name for f in features)
    if not features:
        account.note("features", "None: the sources have nothing else for these places.", "--source")
        return
    if len(features) <= 12:
        text = f"{len(features)}: {listed(sorted(feature.name for feature in features), 12)}."
    else:
        count = len({f.indicator.cube for f in features} - {None})
        parts = (f"{name} ({n})" if n > 1 else name for name, n in sorted(cubes.items()))
        text = f"{len(features):,} from {counted(count, 'cube')}: {listed(parts, 12)}."
    account.note("features", text, "--features, --keep, --drop")
    for level in dict.fromkeys(feature.level for feature in features if feature.level):
        names = sorted(feature.name for feature in features if feature.level == level)
        account.note("joined", f"From the area of {level} that holds each place: {listed(names, 4)}.")
    if past_only and draft.periods:
        static = f", except for {listed(selection.static)}" if selection.static else ""
        first = draft.nodes["period"] == next(iter(draft.periods))
        late = sum(feature.values[first].isna().all() for feature in features) if draft.kind == "panel" else 0
        gaps = f" So {late:,} have no values in the first period." if late else ""
        text = f"No feature comes from a period after its node's{static}.{gaps}"
        account.note("periods", text, "--static CUBE, or --static all")
    if later := [f for f in features if f.later]:
        names = [f"{f.name} ({_period(f)})" if _period(f) else f.name for f in later]
        account.note(
            "periods",
            f"From after the target's period, for want of earlier values: {listed(names, 4)}.",
            "--drop",
        )
    gappy = [f.name for f in features if f.column and f.values.hasnans and f.column.may_omit_zeros(f.values)]
    if gappy and selection.absent is None and draft.kind != "panel":
        account.note(
            "absent", f"Gaps in these counts are missing, not zero: {listed(gappy, 4)}.", "--absent zero"
        )
    rows = [
        (
            f.name,
            f.indicator.label,
            f.indicator.cube,
            _period(f),
            f.indicator.unit_label,
            f.level,
            f.values.isna().sum(),
        )
        for f in sorted(features, key=lambda feature: feature.name)
    ]
    account.record(
        "features",
        pd.DataFrame(rows, columns=["feature", "label", "cube", "period", "unit", "level", "missing"]),
    )


def _period(feature: Feature) -> str | None:
    period = feature.indicator.period
    return feature.structure.label(period) if period and feature.structure else period

"""Sales, or small areas, rolled up to the areas that hold them."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import shapely

from kgml.base.errors import DataError, UsageError, unknown
from kgml.kg import plane
from kgml.kg.geography import Geography
from kgml.kg.periods import parse_period
from kgml.kg.projector import levels
from kgml.kg.projector.account import Account, counted, flag
from kgml.kg.projector.columns import NONE
from kgml.kg.projector.draft import Draft, Feature, area_nodes, is_dated, site_table

STATISTICS = ("median", "mean", "sum", "count", "min", "max")


def find_level(draft: Draft, given: str, others: Sequence[str] = ()) -> str:
    """The level of parents, or the column of the nodes, that --level names in full or by its beginning."""
    names = [*draft.parents, *draft.nodes.select_dtypes("category")]
    if (found := levels.named(given, names)) is None:
        if not names and not others:
            raise UsageError(f'There is no level "{given}" to roll up to. Add areas with --boundaries.')
        raise unknown("level", given, [*others, *names])
    return found


def ask_statistic(level: str, target: pd.Series, account: Account) -> None:
    problem = f"The target has no values for {level}, so it must be rolled up to them."
    account.ask(
        problem,
        {flag("statistic", name): "" for name in (STATISTICS if target.dtype.kind == "f" else ["count"])},
    )


def roll_up(
    draft: Draft,
    features: Sequence[Feature],
    target: pd.Series,
    geography: Geography,
    level: str,
    statistic: str,
    panel: bool,
    account: Account,
) -> tuple[Draft, list[Feature], pd.Series]:
    """The target by `statistic`, and each feature by its mean or commonest class. Dates fall into years."""
    if target.dtype.kind != "f" and statistic != "count":
        raise UsageError(f"The target holds classes, which have no {statistic}. Use --statistic count.")
    holder = (
        draft.parents[level].reindex(draft.nodes["site"]) if level in draft.parents else draft.nodes[level]
    )
    holder = holder.astype("str").set_axis(draft.nodes.index)
    ids = pd.Index(holder.dropna().unique()).sort_values()
    if len(ids) < 2:
        raise DataError(
            f"The nodes lie in {counted(len(ids), 'area')} of {level}, and a graph needs several."
        )
    periods, period = dict(draft.periods), draft.nodes["period"]
    if draft.kind == "records":
        dated = {code: span for code, span in periods.items() if is_dated(span)}
        years = {
            code: str(int(span.start)) if span.months < 12 else span.text for code, span in dated.items()
        }
        periods = {year: span for year in sorted(set(years.values())) if (span := parse_period(year))}
        period, panel = period.map(years).astype("str"), panel and len(periods) > 1
        if not panel and len(periods) > 1:
            first, last = min(periods.values()), max(periods.values())
            text = f"{int(first.start)}-01-01/P{int(last.start) - int(first.start) + 1}Y"
            periods = {text: replace(first, end=last.end, text=text)}
    nodes = area_nodes(ids, periods, panel)
    key = (
        holder + "@" + period.map({c: p.text for c, p in periods.items()}).astype("str") if panel else holder
    )

    def summary(values: pd.Series, how: str) -> pd.Series:
        groups = values.groupby(key)
        if how == "count":
            return groups.count().reindex(nodes.index, fill_value=0).astype(float)
        if values.dtype.kind == "f":
            return groups.agg(how).where(groups.count() > 0).reindex(nodes.index)
        counts = pd.DataFrame({"key": key, "value": values}).value_counts(sort=False)
        best = (
            counts[counts > 0]
            .sort_values(ascending=False, kind="stable")
            .reset_index()
            .drop_duplicates("key")
        )
        return best.set_index("key")["value"].reindex(nodes.index)

    sites = levels.dissolved(site_table(ids, geography, draft.labels), geography)
    inner = draft.sites.geometry.to_numpy()[draft.sites.index.get_indexer(draft.nodes["site"])]
    if sites.geometry.isna().any():
        middles = pd.DataFrame(plane.centres(inner), holder.index).groupby(holder).mean().dropna()
        points = pd.Series(shapely.points(middles.to_numpy()), middles.index, dtype=object).reindex(ids)
        sites.loc[sites.geometry.isna(), "geometry"] = points[sites.geometry.isna()]
    above = draft.parents.reindex(draft.nodes["site"]).set_axis(holder.index).groupby(holder)
    nested = [name for name in draft.parents if name != level and above[name].nunique().max() <= 1]
    outside = (
        f" {counted(holder.isna().sum(), 'node')} in none of them are left out." if holder.hasnans else ""
    )
    account.note(
        "rolled up",
        f"To {level}: the {statistic} of the target, and the mean or commonest class of each feature.{outside}",
        "--level, --statistic",
    )
    rolled = replace(
        draft,
        kind="panel" if panel else "areas",
        nodes=nodes,
        sites=sites,
        parents=above.first()[nested].reindex(ids),
        periods={code: span for code, span in periods.items() if code != NONE},
        features=(),
    )
    return (
        rolled,
        [replace(f, values=summary(f.values, "mean")) for f in features],
        summary(target, statistic),
    )

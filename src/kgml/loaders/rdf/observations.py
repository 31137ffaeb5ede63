"""Which resources are a dataset's observations, and what each of them says."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from kgml.kg.vocabulary import PLACEHOLDER, QB
from kgml.loaders.rdf.triples import Ids, Triples
from kgml.loaders.rdf.vocabulary import CUBE, DATA_SET

# The rows that have a value, and the id of each value. A row with two values comes twice.
Cells = tuple[Ids, Ids]
_NO_CELLS = (np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int32))


def unique(ids: Ids) -> Ids:
    return pl.Series(ids).unique().sort().to_numpy()


def datasets(triples: Triples) -> list[str]:
    """Whatever has observations, typed as a dataset or not."""
    named = triples.text(unique(triples.edges(DATA_SET)[1]))
    owners = (triples.edges(link)[0] for link in (QB + "slice", CUBE + "observationSet"))
    return sorted({*named, *triples.text(unique(np.concatenate(list(owners))))})


def filled(cells: Cells, fallback: Cells) -> Cells:
    """`cells`, and the fallback's values for the rows that have none."""
    lacking = ~np.isin(fallback[0], cells[0])
    if not lacking.any():
        return cells
    return np.concatenate([cells[0], fallback[0][lacking]]), np.concatenate([cells[1], fallback[1][lacking]])


def _by_predicate(triples: Triples, subjects: Ids) -> dict[str, Cells]:
    rows, p, o = triples.statements(subjects)
    masks = ((triples.terms[int(predicate)], p == predicate) for predicate in unique(p))
    return {predicate: (rows[mask], o[mask]) for predicate, mask in masks}


@dataclass(frozen=True, eq=False)
class Observations:
    """A dataset's observations as rows, with what they state and what their slices state for them."""

    triples: Triples
    dataset: str
    ids: Ids

    @classmethod
    def of(cls, triples: Triples, dataset: str) -> "Observations":
        node = triples.ids([dataset])
        found = [triples.referrers(DATA_SET, node)[1]]
        for link in (CUBE + "observationSet", QB + "slice"):
            holders = triples.ids(triples.objects([dataset], link))
            _, p, o = triples.statements(holders)
            members = o[np.isin(p, [triples.id(CUBE + "observation"), triples.id(QB + "observation")])]
            # A member that names its dataset is counted there, and one that says nothing is a broken link.
            rows, p, _ = triples.statements(members)
            found.append(members[np.setdiff1d(unique(rows), rows[p == triples.id(DATA_SET)])])
        ids = unique(np.concatenate(found))
        # Some publishers give their slices a qb:dataSet too.
        others = [triples.edges(mark)[0] for mark in (QB + "observation", QB + "sliceStructure", PLACEHOLDER)]
        return cls(triples, dataset, ids[~np.isin(ids, np.concatenate(others))])

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def own(self) -> Mapping[str, Cells]:
        return _by_predicate(self.triples, self.ids)

    @cached_property
    def sliced(self) -> Mapping[str, Cells]:
        rows, slices = self.triples.referrers(QB + "observation", self.ids)
        distinct = unique(slices)
        members = pl.DataFrame({"row": rows, "slice": distinct.searchsorted(slices).astype(np.int32)})
        found = {}
        at, p, o = self.triples.statements(distinct)
        stated = pl.DataFrame({"slice": at, "p": self.triples.text(p), "o": o}).filter(
            pl.col("p") != QB + "observation"
        )
        for (predicate,), part in stated.partition_by("p", as_dict=True).items():
            joined = members.join(part, on="slice").sort("row")
            found[str(predicate)] = (joined["row"].to_numpy(), joined["o"].to_numpy())
        return found

    @cached_property
    def shared(self) -> Mapping[str, list[str]]:
        """What the dataset says."""
        return self.triples.describe(self.dataset)

    def passed(self, predicate: str) -> Cells:
        """The dataset's values, on every row."""
        values, rows = self.triples.ids(self.shared.get(predicate, [])), np.arange(len(self), dtype=np.int32)
        return rows.repeat(len(values)), np.tile(values, len(rows))

    def cells(self, predicate: str, *, from_dataset: bool = True) -> Cells:
        """Each row's own values, else those of its slices, else those of the dataset."""
        cells = filled(self.own.get(predicate, _NO_CELLS), self.sliced.get(predicate, _NO_CELLS))
        return filled(cells, self.passed(predicate)) if from_dataset and predicate in self.shared else cells

    def column(self, predicate: str) -> Ids:
        """The id of one value of each row, or -1."""
        rows, ids = self.cells(predicate)
        column = np.full(len(self), -1, dtype=np.int32)
        column[rows] = ids
        return column

    def values(self, predicate: str) -> pl.Series:
        """The distinct terms that the rows have, or are passed, for a predicate."""
        return self.triples.text(unique(self.cells(predicate)[1]))

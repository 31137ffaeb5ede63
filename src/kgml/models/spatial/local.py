"""What GWR and multiscale GWR share. Both fit what a global regression leaves, site by site."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from kgml.base.errors import listed
from kgml.base.memory import shortage
from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, LOCATION, VALUE, Labels, Model, predictions
from kgml.models.design import Design
from kgml.models.encoding import MOST_CLASSES
from kgml.models.linear import least_squares
from kgml.models.spatial.autoregression import REGRESSION_ONLY
from kgml.models.spatial.smoothing import Smoother, distinct


@dataclass(frozen=True, eq=False)
class Sample:
    """The training rows, sorted by site."""

    design: Design
    smoother: Smoother
    site: np.ndarray
    x: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    """The global coefficients, which stand in where the data near a place cannot tell a local one."""

    @cached_property
    def left(self) -> np.ndarray:
        """The global regression's residuals."""
        return self.y - self.x @ self.beta

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sums of rows by site."""
        return np.add.reduceat(values, self._starts)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.site, prepend=-1))

    def local_r2(self, points: np.ndarray, bandwidth: float, residual: np.ndarray) -> np.ndarray:
        y = self.y - self.y.mean()
        values = self.totals(np.column_stack([np.ones(len(y)), y, y**2, residual**2]))
        count, total, squares, errors = self.smoother.sums(
            points, self.smoother.radii(points, bandwidth), values
        ).T
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = squares - total**2 / count
            return np.where(spread > 1e-12 * squares, 1 - errors / spread, np.nan)

    def locally_constant(self, shares: np.ndarray) -> dict[str, float | str]:
        """Names the terms that some sites cannot estimate, given the share of such sites for each."""
        pairs = zip(self.design.terms["term"], shares, strict=True)
        named = [f"{term} ({share:.1%} of sites)" for term, share in pairs if share]
        return {"locally constant": listed(named, 20)} if named else {}


@dataclass(frozen=True, eq=False)
class FittedLocal:
    sample: Sample
    residual: np.ndarray
    facts: Mapping[str, float | str]

    contribution_scale: ClassVar[str] = "target"

    def departures(self, xy: np.ndarray, x: np.ndarray) -> np.ndarray:
        """For rows `x` at these places, the coefficients that predict them, less the global ones."""
        raise NotImplementedError

    def estimates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At distinct points: coefficients less the global ones, their errors in own units, and local R²."""
        raise NotImplementedError

    def _parts(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        x = self.sample.design.matrix(graph.features.loc[nodes])
        if not len(nodes):
            return x
        return x * (self.sample.beta + self.departures(graph.xy[graph.index.get_indexer(nodes)], x))

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        return predictions(self._parts(graph, nodes).sum(axis=1), nodes, (VALUE,))

    def contributions(self, graph: GeoGraph, nodes: pd.Index, output: str) -> pd.DataFrame:
        """`LOCATION` is what an average node would gain by being here."""
        table = self.sample.design.contributions(self._parts(graph, nodes), nodes)
        return table.assign(**{LOCATION: table[BASE] - self.sample.beta[0], BASE: self.sample.beta[0]})

    def local_coefficients(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        """A term that is constant around a place has no standard error there."""
        points, at = distinct(graph.xy[graph.index.get_indexer(nodes)])
        departures, errors, r2 = self.estimates(points)
        terms = self.sample.design.terms
        values = (self.sample.beta + departures) @ self.sample.design.own_units().T
        table = terms.iloc[np.tile(terms.index, len(nodes))].reset_index(drop=True)
        table.insert(0, "node", nodes.repeat(len(terms)))
        return table.assign(
            value=values[at].ravel(), se=errors[at].ravel(), local_r2=r2[at].repeat(len(terms))
        )

    def summary(self) -> Mapping[str, float | str]:
        return {**self.facts, **self.sample.design.summary()}


class LocalModel(Model):
    kernel: Literal["bisquare", "gaussian"] = "bisquare"
    fixed: bool = False
    """Whether a bandwidth is a distance in metres. Otherwise it is a number of sites."""
    criterion: Literal["auto", "aicc", "cv"] = "auto"
    """ "cv" leaves out each site in turn. "auto" takes it where sales share sites and whole sites are held
    out, since AICc then rewards fitting each site's own level, and takes AICc otherwise."""

    def demands(self, sites: int, terms: int) -> str | None:
        """Why a job of this size cannot be done; None if it can."""
        raise NotImplementedError

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        if classifying:
            return REGRESSION_ONLY
        if not graph.placed:
            return "needs coordinates for every place"
        classes = graph.features.select_dtypes(exclude="number").nunique().clip(1, MOST_CLASSES)
        return self.demands(len(graph.sites), 1 + graph.features.shape[1] + int((classes - 2).sum()))

    def sample(self, graph: GeoGraph, labels: Labels) -> Sample:
        rows = graph.index.get_indexer(labels.known.index)
        design = Design.fit(graph.features.iloc[rows])
        sites, site = distinct(graph.xy[rows])
        order = np.argsort(site, kind="stable")
        x, y = design.matrix(graph.features.iloc[rows[order]]), labels.known.to_numpy(dtype=float)[order]
        smoother = Smoother(sites, self.kernel == "gaussian", self.fixed)
        return Sample(design, smoother, site[order], x, y, least_squares(x, y))

    def leaves_out(self, sample: Sample, labels: Labels) -> bool:
        """Whether bandwidths are chosen by leaving out each site."""
        if self.criterion != "auto":
            return self.criterion == "cv"
        return labels.split in ("grouped", "blocks") and len(sample.y) > len(sample.smoother.sites)

    @property
    def unit(self) -> str:
        return "metres" if self.fixed else "sites"


def too_large(size: float, sites: int, terms: int) -> str | None:
    """The refusal of a job that needs `size` bytes, if the machine has fewer."""
    advice = "use fewer features (--drop), or fit each region apart (--by)"
    return shortage(size, f"{sites:,} sites and {terms:,} terms", advice)

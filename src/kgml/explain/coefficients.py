"""A regression's own coefficients, for the whole map or for each place."""

from typing import ClassVar

from kgml.explain.base import Case, Explainer, Explanation
from kgml.models.base import Context, HasCoefficients, HasLocalCoefficients
from kgml.models.encoding import Encoder


class Coefficients(Explainer):
    """In the features' own units. Features rank by a coefficient times its term's standard deviation."""

    whole_model: ClassVar[bool] = True

    def explain(self, case: Case, context: Context) -> Explanation:
        if isinstance(case.fitted, HasLocalCoefficients):
            quantity, table = "local coefficient", case.fitted.local_coefficients(case.graph, case.nodes)
        else:
            assert isinstance(case.fitted, HasCoefficients)
            quantity, table = "coefficient", case.fitted.coefficients()
        known = case.graph.features.loc[case.labels.known.index]
        encoder = Encoder.fit(known)
        spread = dict(zip(encoder.columns, encoder.raw(known).std(axis=0), strict=True))
        size = (table["value"].abs() * table["term"].astype("str").map(spread)).fillna(0.0)
        return Explanation(quantity, "log-odds" if case.labels.classes else "target", table.assign(size=size))

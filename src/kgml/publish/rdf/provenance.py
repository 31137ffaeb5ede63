"""Where a run's cubes came from: the activity, its models, features, settings and sources."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from kgml.explain.base import Explanation
from kgml.kg.cube import Cube, Structure
from kgml.kg.indicator import Indicator
from kgml.kg.vocabulary import DCAT, DCT, LABEL, MLS, PROV, RDF, SKOS, TYPE
from kgml.kg.writer import Block, Column, describe, iris
from kgml.kg.writer.cubes import iri_or_text
from kgml.publish.rdf.identifiers import Identifiers, own


def _all(*terms: str) -> list[Column]:
    return [iris(term) for term in terms]


def provenance(
    ids: Identifiers,
    explanations: Mapping[tuple[str, str], Explanation],
    cubes: Sequence[Cube],
    whole: Identifiers,
) -> Iterator[Block]:
    """`whole` is the run that this one is a group of, or itself."""
    run, credits = ids.run, ids.run.projection.credits
    sources = _all(*(ids.names.term(credit.iri, "cube") for credit in credits))
    version = run.manifest["versions"]["kgml"]
    software = f"{ids.base}software/kgml-{version}"
    ended = datetime.fromisoformat(run.manifest["ended"])
    yield describe(software, {TYPE: _all(PROV + "SoftwareAgent", MLS + "Software"), LABEL: f"kgml {version}"})
    yield describe(
        ids.iri,
        {
            TYPE: _all(MLS + "Run", PROV + "Activity"),
            LABEL: run.title,
            own("target"): iris(ids.of("target")),
            own("split"): run.splits[0],
            DCT + "isPartOf": None if whole.iri == ids.iri else iris(whole.iri),
            PROV + "startedAtTime": datetime.fromisoformat(run.manifest["started"]),
            PROV + "endedAtTime": ended,
            PROV + "wasAssociatedWith": iris(software),
            PROV + "used": sources,
            MLS + "hasInput": sources,
        },
    )
    for source, credit in zip(sources, credits, strict=True):
        rights = {
            DCT + "license": iri_or_text(credit.licence),
            DCT + "publisher": iri_or_text(credit.publisher),
        }
        yield describe(source, {TYPE: _all(MLS + "Dataset", PROV + "Entity"), LABEL: credit.title, **rights})
    for cube in cubes:
        yield describe(
            cube.structure.iri,
            {
                TYPE: _all(DCAT + "Dataset", PROV + "Entity"),
                DCT + "title": cube.structure.title,
                DCT + "description": "Results of a statistical model. They are no official figures.",
                DCT + "issued": ended,
                DCT + "license": [
                    iri_or_text(text) for text in sorted({c.licence for c in credits if c.licence})
                ],
                PROV + "wasGeneratedBy": iris(ids.iri),
                PROV + "wasDerivedFrom": sources,
            },
        )
    yield from _models(ids, software)
    yield from _features(ids, explanations)
    yield from _explanations(ids, explanations)


def _models(ids: Identifiers, software: str) -> Iterator[Block]:
    run = ids.run
    for name, settings in run.manifest["models"].items():
        model, code = ids.of("model", name), ids.of("implementation", name)
        yield describe(ids.iri, {MLS + "executes": iris(code), MLS + "hasOutput": iris(model)})
        yield describe(model, {TYPE: iris(MLS + "Model"), LABEL: name})
        yield describe(code, {TYPE: iris(MLS + "Implementation"), LABEL: name})
        yield describe(software, {MLS + "hasPart": iris(code)})
        for key, value in settings.items():
            parameter, setting = ids.of("parameter", name, key), ids.of("setting", name, key)
            yield describe(code, {MLS + "hasHyperParameter": iris(parameter)})
            yield describe(parameter, {TYPE: iris(MLS + "HyperParameter"), LABEL: f"{name}.{key}"})
            plain = value if isinstance(value, str | int | float) else json.dumps(value)
            given = {MLS + "specifiedBy": iris(parameter), MLS + "hasValue": plain}
            yield describe(setting, {TYPE: iris(MLS + "HyperParameterSetting"), **given})
            yield describe(ids.iri, {MLS + "hasInput": iris(setting)})
    for metric in run.scores["metric"].unique():
        yield describe(ids.of("metric", metric), {TYPE: iris(MLS + "EvaluationMeasure"), LABEL: metric})
    for row in run.scores.query("metric == @run.task.lead_metric and scale == @run.task.scale").itertuples():
        evaluation = ids.of("evaluation", row.model, row.split)
        yield describe(ids.iri, {MLS + "hasOutput": iris(evaluation)})
        yield describe(
            evaluation,
            {
                TYPE: iris(MLS + "ModelEvaluation"),
                own("model"): iris(ids.of("model", row.model)),
                own("split"): row.split,
                own("scale"): row.scale,
                MLS + "specifiedBy": iris(ids.of("metric", row.metric)),
                MLS + "hasValue": row.value,
            },
        )


def _features(ids: Identifiers, explanations: Mapping[tuple[str, str], Explanation]) -> Iterator[Block]:
    graph = ids.run.graph
    players = {
        name for explanation in explanations.values() for name in explanation.values["feature"].unique()
    }
    yield _feature(ids, ids.of("target"), None, ids.run.projection.indicator)
    for name in sorted(players.union(graph.features.columns)):
        yield _feature(ids, ids.of("feature", name), name, graph.indicators.get(name, Indicator(name)))


def _feature(ids: Identifiers, iri: str, name: str | None, indicator: Indicator) -> Block:
    """With the IRIs that the source has, or that `kgml ingest` would give it."""
    about: dict[str, object] = {TYPE: iris(MLS + "Feature"), LABEL: indicator.label, SKOS + "notation": name}
    if indicator.cube and indicator.measure:
        names, cube = ids.names, Structure(indicator.cube, (), ())
        about |= {
            own("sourceCube"): iris(names.cube(cube)),
            own("sourceMeasure"): iris(names.component(cube, indicator.measure)),
            own("sourcePeriod"): iris(names.term(indicator.period, "period")) if indicator.period else None,
            own("sourceCode"): _all(
                *(names.term(c, names.kind(cube, d)) for d, c in indicator.codes.items())
            ),
        }
    return describe(iri, about)


def _explanations(ids: Identifiers, explanations: Mapping[tuple[str, str], Explanation]) -> Iterator[Block]:
    for method in sorted({method for _, method in explanations}):
        yield describe(ids.of("method", method), {TYPE: iris(own("Method")), LABEL: method})
    for (model, method), explanation in explanations.items():
        checks = {ids.of("check", model, method, name): (name, v) for name, v in explanation.checks.items()}
        yield describe(
            ids.of("explanation", model, method),
            {
                TYPE: iris(own("Explanation")),
                own("model"): iris(ids.of("model", model)),
                own("method"): iris(ids.of("method", method)),
                own("quantity"): explanation.quantity,
                own("scale"): ids.run.task.scale if explanation.scale == "target" else explanation.scale,
                own("class"): explanation.output or None,
                own("check"): _all(*checks),
                PROV + "wasGeneratedBy": iris(ids.iri),
            },
        )
        for iri, (name, value) in checks.items():
            yield describe(iri, {LABEL: name, RDF + "value": value})

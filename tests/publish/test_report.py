"""The report in a real browser with no network, and its figures and tables as files."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import kgml
from benchmarks.browser import READY, chromium
from kgml.publish import report as writing
from kgml.publish.figures.layers import Legend
from kgml.publish.report import mapping

pytestmark = pytest.mark.xdist_group("report")

SIDE = 9
SCRIPT = "</script><script>window.ran = 1</script>"
IMAGE = "<img src=x onerror=window.ran=1>"
FORMULA = "=1+1"
KOREAN = "해운대구 우동"
QUOTED = "a.b['c'] \\ \"{{7*7}}\""


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    """A square of areas on the equator, numbered by rows from the south-west, with labels that look like code."""
    folder, random, count = tmp_path_factory.mktemp("towns"), np.random.default_rng(0), SIDE**2
    north, east = np.divmod(np.arange(count), SIDE)
    names = [f"Town {number}" for number in range(count)]
    names[10], names[20], names[30], names[40] = SCRIPT, FORMULA, KOREAN, "Côte d'Or"
    table = pd.DataFrame(random.normal(size=(count, 3)), columns=[IMAGE, FORMULA, QUOTED])
    table["side"] = np.where(east < 4, SCRIPT, "동쪽")
    logarithm = 12 + table[IMAGE] * (0.2 + east / 20) - 0.2 * table[FORMULA] + north / 12
    table["price"] = np.exp(logarithm + random.normal(0, 0.05, count)).round()
    table.loc[50, "price"] = np.nan
    table = table.assign(code=[f"T{number:02}" for number in range(count)], name=names)
    shapes = shapely.box(east / 100, north / 100, (east + 1) / 100, (north + 1) / 100)
    gpd.GeoDataFrame(table, geometry=shapes, crs=4326).to_file(folder / "towns.geojson")
    options = {"measure": "price", "area": "code", "transform": "log", "by": "side", "folds": 3, "jobs": 1}
    run = kgml.train(folder / "towns.geojson", model=["ols", "gwr"], output=folder / "run", **options)
    kgml.explain(run, model="ols", method=["shap", "ale", "permutation"], jobs=1)
    kgml.explain(run, method="coefficients", jobs=1)
    kgml.ablate(run, model="ols", jobs=1)
    kgml.disparity(run, across=QUOTED, pair="gwr,ols", tail=20, jobs=1)
    return run


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    options = {"task": "above-mean", "split": "holdout", "set": {"graphsage.epochs": 20}, "jobs": 1}
    run = kgml.train(
        "example:georgia", model="graphsage", output=tmp_path_factory.mktemp("c") / "run", **options
    )
    kgml.explain(run, method="surrogate", jobs=1)
    kgml.explain(run, method="gnnexplainer", node=held_out_name(run), set={"gnnexplainer.seeds": 1}, jobs=1)
    return run


@pytest.fixture
def plain(tmp_path):
    return kgml.train("example:georgia", model="ols", output=tmp_path / "run", jobs=1)


def held_out_name(run):
    return run.to_geopandas()["name"].iloc[0]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with chromium() as started:
        yield started


class Reader:
    """Someone with the report open."""

    def __init__(self, page):
        self.page = page

    def settle(self):
        self.page.wait_for_selector(READY)
        return self

    def find(self, text):
        self.page.fill("#search", text)
        self.page.press("#search", "Enter")
        return self.settle()

    def choose(self, **choices):
        for control, value in choices.items():
            self.page.select_option(f"#{control}", value)
        return self.settle()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    @property
    def facts(self):
        titles = [text.partition(", in ")[0] for text in self.texts("#place dt")]
        return dict(zip(titles, self.texts("#place dd"), strict=True))

    def read_every_figure(self):
        for figure in self.page.locator("figure").all():
            figure.scroll_into_view_if_needed()
            self.page.wait_for_function("figure => 'drawn' in figure.dataset", arg=figure.element_handle())
        return self.page.eval_on_selector_all("figure", "all => all.map(figure => figure.dataset.name)")

    def spots(self):
        """Where the middle of each town lies on the canvas, with the whole square in view."""
        box = self.page.locator("#canvas").bounding_box()
        cell = min(box["width"], box["height"]) / 1.04 / SIDE
        steps = [(number - SIDE // 2) * cell for number in range(SIDE)]
        return [
            {"x": box["width"] / 2 + east, "y": box["height"] / 2 - north}
            for north in steps
            for east in steps
        ]

    def bands(self):
        """For each town, the label that the legend gives to the colour that it is painted."""
        script = """spots => {
            const entries = [...document.querySelectorAll("#legend span")];
            const {width, height} = canvas;
            const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
            return spots.map(({x, y}) => {
                const at = 4 * (Math.round(y) * width + Math.round(x));
                const colour = `rgb(${pixels.slice(at, at + 3).join(", ")})`;
                return entries.find(entry => entry.firstChild.style.backgroundColor === colour).textContent;
            });
        }"""
        return self.page.evaluate(script, self.spots())


@pytest.fixture
def opened(browser):
    """opened(run) gives a Reader. No page may log an error, run a label or ask for anything."""
    faults, contexts = [], []

    def open_report(run, width=1280):
        address = (run.folder / "report.html").as_uri()
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 900}))
        page = contexts[-1].new_page()
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: asked.url.startswith((address, "blob:")) or faults.append(asked.url))
        page.goto(address)
        return Reader(page).settle()

    yield open_report
    for context in contexts:
        assert context.pages[0].evaluate("window.ran") is None
        context.close()
    assert not faults


def numbers(text):
    return [float(n) for n in re.findall(r"-?[\d.]+", text.replace(",", "").replace("−", "-"))]


def within(label, value):
    if label == "no value":
        return np.isnan(value)
    ends = numbers(label)
    low, high = [-np.inf, *ends] if label.startswith("under") else [*ends, np.inf][:2]
    slack = abs(value) * 1e-3
    return low - slack <= value < high + slack


def by_code(run, model):
    return run.to_geopandas(model).reset_index().set_index("code").sort_index()


def by_node(run, model, method, name):
    values = run.explanations[model, method].values
    return values[values["feature"] == name].set_index("node")["value"]


def test_it_leads_with_the_answer(towns, opened):
    reader = opened(towns)
    scores = towns.scores.query("metric == 'r2' and scale == 'log'").set_index("model")["value"]
    (best, top), (second, next_top) = scores.nlargest(2).items()
    assert reader.texts("h2")[0] == f"{best} is best, with R² {top:.3f} on the random split"
    lede = reader.texts(".lede")[0]
    assert f"It leads {second} by {top - next_top:.3f}" in lede
    assert f"“{IMAGE}” (more raises it)" in lede
    assert "towns.geojson" in reader.texts("#data")[0]
    assert str(towns.folder.parent) not in (towns.folder / "report.html").read_text("utf-8")


def test_sources_have_their_licences(dundee_run):
    text = (dundee_run.folder / "report.html").read_text("utf-8")
    assert len(dundee_run.projection.credits) > 5
    for credit in dundee_run.projection.credits:
        assert f'href="{credit.iri}"' in text
        assert f'href="{credit.licence}"' in text


def test_each_layer_paints_the_runs_values(towns, opened):
    reader, rows = opened(towns).choose(model="gwr"), by_code(towns, "gwr")
    expected = {
        "observed": rows["observed"],
        "predicted": rows["predicted"],
        "residual": 100 * (rows["observed"] / rows["predicted"] - 1),
        "interval": rows["upper"] - rows["lower"],
        f"coefficient/coefficients/{IMAGE}": by_node(towns, "gwr", "coefficients", IMAGE)[rows["node"]],
        f"feature/{QUOTED}": towns.graph.features[QUOTED][rows["node"]],
    }
    for layer, values in expected.items():
        bands = reader.choose(layer=layer).bands()
        assert len(set(bands)) > 3
        assert all(map(within, bands, values)), layer
    effects = 100 * np.expm1(by_node(towns, "ols", "shap", FORMULA)[rows["node"]])
    assert all(map(within, reader.choose(model="ols", layer=f"attribution/shap/{FORMULA}").bands(), effects))
    assert reader.choose(layer="regime").bands() == list(towns.graph.column("side")[rows["node"]])
    clusters = towns.tables["local_moran"].query("group == '(all)'").set_index("node")["cluster"]
    assert reader.choose(layer="cluster").bands() == list(clusters.reindex(rows["node"]).fillna("no value"))


def test_a_click_shows_the_place(towns, opened):
    reader, rows = opened(towns).choose(model="ols"), by_code(towns, "ols")
    for number in (3, 61):
        reader.page.click("#canvas", position=reader.spots()[number])
        row, facts = rows.iloc[number], reader.settle().facts
        assert reader.texts("#place h3") == [f"Town {number}"]
        shown = numbers(" ".join(facts[name] for name in ("Predicted", "90% interval", "Observed")))
        assert shown == pytest.approx(list(row[["predicted", "lower", "upper", "observed"]]), abs=1)
        effects = towns.explanations["ols", "shap"].values.query("node == @row.node")["value"]
        printed = [numbers(text)[0] for text in reader.texts("#place .bars .mark-text.role-mark text")]
        assert sorted(printed) == pytest.approx(sorted(100 * np.expm1(effects[effects != 0])), rel=0.006)
    part = by_code(towns.groups["동쪽"], "ols").loc["T61"]
    assert numbers(reader.choose(model="ols by group").facts["Predicted"]) == [round(part["predicted"])]


def test_a_click_finds_its_place_after_zooming_and_dragging(towns, opened):
    reader = opened(towns)
    page, spots = reader.page, reader.spots()
    page.click("#closer")
    view, cell = page.locator(".view").bounding_box(), 2 * (spots[1]["x"] - spots[0]["x"])
    x, y = view["x"] + spots[40]["x"], view["y"] + spots[40]["y"]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - cell, y, steps=4)
    page.mouse.up()
    page.mouse.click(x, y - cell)
    assert reader.settle().texts("#place h3") == ["Town 50"]


def test_search_finds_names_and_codes_as_typed(towns, opened):
    reader = opened(towns)
    for typed, name in {"COTE d": "Côte d'Or", "우동": KOREAN, "t07": "Town 7", "town 7": "Town 7"}.items():
        assert reader.find(typed).texts("#place h3") == [name]
    assert reader.find("T50").facts["Observed"] == "no value"
    reader.page.fill("#search", "Atlantis")
    assert reader.texts("#matches li") == ["No such place"]


def test_labels_stay_text_and_every_figure_fits_a_phone(towns, opened):
    reader = opened(towns, width=360)
    assert reader.find("<script>").texts("#place h3") == [SCRIPT]
    kinds = {name.partition("-")[0] for name in reader.read_every_figure()}
    assert kinds >= {
        "scores",
        "drivers",
        "beeswarm",
        "ablation",
        "moran",
        "disparity",
        "group",
        "graph",
        "동쪽",
    }
    assert FORMULA in reader.texts("[data-name=drivers] svg text")
    assert reader.page.locator("img").count() == 0
    assert reader.page.evaluate("document.documentElement.scrollWidth") == 360

    reader.page.click("summary:has-text('Features used')")
    with reader.page.expect_download() as saved:
        reader.page.click("button[data-name=features]")
    table = pd.read_csv(saved.value.path(), encoding="utf-8-sig")
    assert f"'{FORMULA}" in set(table["feature"])
    with reader.page.expect_download() as saved:
        reader.page.click("[data-name=drivers] [data-format=svg]")
    assert FORMULA in ElementTree.parse(saved.value.path()).getroot().itertext()


def test_classes_and_subgraphs(classes, opened):
    reader, row = opened(classes), classes.to_geopandas().iloc[0]
    facts = reader.find(row["name"]).facts
    assert (facts["Predicted"], facts["Observed class"]) == (row["predicted_class"], row["observed_class"])
    assert numbers(facts["Probability of “above”"])[0] == pytest.approx(100 * row["p:above"], abs=0.06)
    edges = classes.explanations["graphsage", "gnnexplainer"].edges.query("focal != neighbour")
    assert reader.page.locator("#place .subgraph .mark-rule.role-mark line").count() == min(len(edges), 40)
    names = set(reader.read_every_figure())
    assert names >= {"class-scores", "learning-accuracy", "coefficients-graphsage-surrogate"}
    assert sum(name.startswith(("subgraph", "top-features")) for name in names) == 2


def test_sales_are_shown_by_site(tmp_path, opened):
    from benchmarks.synthetic import write_sales

    sales, locations = write_sales(tmp_path, count=600, sites=40)
    run = kgml.train(source=sales, locations=locations, model="ols", transform="log", output=tmp_path / "run")
    rows = run.to_geopandas()
    name = run.graph.nodes["complex"].mode()[0]
    rows, facts = rows[rows["name"] == name], opened(run).find(name).facts
    assert numbers(facts["Records at the site"]) == [len(rows)]
    for column in ("observed", "predicted"):
        assert numbers(facts[column.capitalize()])[0] == pytest.approx(
            np.exp(np.log(rows[column]).mean()), rel=1e-5
        )


def test_a_panel_has_its_periods_and_drops_the_earliest_to_stay_small(tmp_path, opened, monkeypatch):
    run = kgml.train("example:us-income", period="1980..2009", model="last-value", output=tmp_path / "run")
    reader = opened(run).find("Ohio")
    rows = run.to_geopandas().query("name == 'Ohio'").sort_values("period")
    assert numbers(reader.facts["Predicted"]) == [round(rows["predicted"].iloc[-1])]
    assert numbers(reader.choose(period="2007").facts["Predicted"]) == [round(rows["predicted"].iloc[-3])]
    assert reader.choose(period="1980").facts["Predicted"] == "no value"
    assert numbers(reader.facts["Observed"])[0] > 5000

    whole = len(reader.texts("#pieces")[0])
    monkeypatch.setattr(mapping, "MOST_BYTES", whole - 4000)
    kgml.report(run)
    reader = opened(run).find("Ohio")
    assert "To keep this file small" in reader.texts("#map")[0]
    assert numbers(reader.facts["Predicted"]) == [round(rows["predicted"].iloc[-1])]
    assert reader.choose(period="1980").facts["Observed"] == "not in this file"


def test_places_with_no_geometry_and_many_classes(tmp_path, opened):
    x = np.random.default_rng(0).normal(size=60)
    kinds = pd.cut(x, [-9, -0.5, 0.5, 9], labels=[SCRIPT, FORMULA, KOREAN])
    pd.DataFrame({"code": [f"A{n}" for n in range(60)], "x1": x, "kind": kinds}).to_csv(
        tmp_path / "a.csv", index=False
    )
    run = kgml.train(tmp_path / "a.csv", measure="kind", area="code", model="ols", output=tmp_path / "run")
    reader = opened(run)
    assert reader.find("A7").facts["Observed"] == kinds[7]
    assert "class-scores" in reader.read_every_figure()
    with pytest.raises(kgml.UsageError, match="no geometry"):
        kgml.report(run).map()


def test_every_figure_and_table_is_saved(towns, cli, tmp_path):
    done = cli("report", towns.folder, "--figures", tmp_path, "--format", "svg", "--node", KOREAN, "--json")
    assert done.code == 0, done.err
    assert sorted(done.json["files"]) == sorted(str(path) for path in tmp_path.rglob("*") if path.is_file())
    names = {path.stem for path in tmp_path.glob("*.svg")}
    assert names >= {"map-regime", "map-local-r2-gwr", "map-coefficient-gwr-1-1", "top-features-ols-shap-T30"}
    assert (tmp_path / "groups" / "동쪽" / "beeswarm-ols-shap.svg").exists()
    for path in tmp_path.rglob("*.svg"):
        tags = {element.tag.rpartition("}")[2] for element in ElementTree.parse(path).iter()}
        assert "path" in tags or "line" in tags
        assert not tags & {"script", "img", "image"}
    for path in tmp_path.rglob("*.csv"):
        assert not [
            c for row in csv.reader(io.StringIO(path.read_text("utf-8"))) for c in row if c[:1] == "="
        ]
    saved = pd.read_csv(tmp_path / "predictions.csv").query("model == 'ols'").set_index("code").sort_index()
    assert list(saved["predicted"]) == pytest.approx(list(by_code(towns, "ols")["predicted"]))
    assert saved.loc["T20", "name"] == f"'{FORMULA}"


def test_figures_are_methods(towns, classes, tmp_path):
    report = kgml.report(towns)
    figure = report.top_features(KOREAN)
    assert KOREAN in figure.title
    starts = {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<svg"}
    for suffix, start in starts.items():
        assert figure.save(tmp_path / f"figure.{suffix}").read_bytes().startswith(start)
    assert figure._repr_mimebundle_()[0]["image/png"].startswith(starts["png"])
    assert report.scores().to_altair().to_dict()["title"] == "R² on the random split"

    rows = by_code(towns, "ols")
    assert list(report.map("predicted", model="ols").table["value"]) == pytest.approx(list(rows["predicted"]))
    assert report.map("coefficient", FORMULA).title.startswith(f"Coefficient of {FORMULA}")
    differences = towns.tables["ablation"]["difference"]
    assert list(report.ablation().table["value"]) == sorted(differences)
    assert len(report.groups["동쪽"].beeswarm().table) == 45 * len(report.groups["동쪽"].importance().table)
    plain = (
        "comparison group_scores predicted_against_actual drivers coefficients effect_curves class_effects"
    )
    for name in (*plain.split(), "moran", "disparity", "graph"):
        assert len(getattr(report, name)().table)
    report = kgml.report(classes)
    assert report.predicted_against_actual().table["count"].sum() == classes.predictions["fold"].notna().sum()
    surrogate = classes.explanations["graphsage", "surrogate"].values["value"]
    assert sorted(report.coefficients().table["value"]) == sorted(surrogate)
    for figure in (report.subgraph(held_out_name(classes)), report.class_scores(), report.learning_curves()):
        assert figure.image("svg").startswith(b"<svg")


def test_what_cannot_be_drawn_is_refused_in_words(plain, cli, tmp_path):
    (tmp_path / "file").touch()
    refusals = {
        ("--figures", tmp_path / "out", "--format", "jpg"): "jpg",
        ("--figures", tmp_path / "out", "--node", "Fulton"): "kgml explain",
        ("--figures", tmp_path / "out", "--node", "Fultn"): "Fulton",
        ("--figures", tmp_path / "file"): "is a file",
        ("--figures", plain.folder): "is a run",
        ("--format", "pdf"): "--figures",
    }
    for flags, said in refusals.items():
        done = cli("report", plain.folder, *flags)
        assert done.code and said in done.err
    assert not (tmp_path / "out").exists()
    report = kgml.report(plain)
    for name, said in {
        "beeswarm": "kgml explain",
        "ablation": "kgml ablate",
        "class_scores": "classes",
    }.items():
        with pytest.raises(kgml.UsageError, match=said):
            getattr(report, name)()
    with pytest.raises(kgml.UsageError, match="observed, predicted"):
        report.map("coefficient")


def figures_in(run):
    return set(
        re.findall(r'<figure [^>]*data-name="([^"]+)"', (run.folder / "report.html").read_text("utf-8"))
    )


def test_each_command_brings_it_up_to_date(plain):
    steps = {
        "beeswarm-ols-shap": lambda: kgml.explain(plain, jobs=1),
        "moran": lambda: kgml.diagnose(plain, permutations=0),
        "ablation-ols": lambda: kgml.ablate(plain, drop="rural", jobs=1),
        "disparity-poverty": lambda: kgml.disparity(plain, across="poverty", pair="slm,ols", jobs=1),
    }
    for name, step in steps.items():
        assert name not in figures_in(plain)
        step()
        assert name in figures_in(plain)


def test_a_slow_writer_does_not_hide_a_quick_ones_results(plain, monkeypatch):
    real = writing.page

    def overtaken(results):
        text = real(results)
        monkeypatch.setattr(writing, "page", real)
        kgml.diagnose(plain, permutations=0)
        return text

    monkeypatch.setattr(writing, "page", overtaken)
    kgml.explain(plain, jobs=1)
    assert figures_in(plain) >= {"moran", "beeswarm-ols-shap"}


def test_reporting_a_network_needs_no_torch(classes):
    script = "import kgml, sys; kgml.report(sys.argv[1]); print(int('torch' in sys.modules))"
    assert json.loads(subprocess.check_output([sys.executable, "-c", script, classes.folder])) == 0


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "values",
    [[0, 0], [5, 5], [0, 1, 1], [0.3, 0.1 + 0.2, 7], [1e-9, -2e-9, 3e-9], [2019.1, 2019.2, 2019.9], [np.nan]],
)
def test_a_legend_names_the_band_of_each_value(values, signed):
    legend = Legend.of_numbers(np.array(values, float), signed=signed)
    assert len(set(legend.labels)) == len(set(legend.colours)) == len(legend.breaks) + 1
    assert not any(re.search(r"\d{8}", label) for label in legend.labels)

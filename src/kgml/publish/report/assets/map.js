// Ties the controls, the sheet, the legend and the panel together.

const HEADINGS = { attribution: "Attributions", coefficient: "Local coefficients", "local-r2": "Local coefficients", feature: "Features" };
const keyOf = (layer) => [layer.kind, layer.method, layer.feature].filter(Boolean).join("/");

function offerLayers(select, model) {
  const wanted = select.value, groups = new Map();
  const layers = run.layers.filter((layer) => (
    ["", model].includes(layer.model) && !["lower", "upper"].includes(layer.kind) && Object.keys(layer.pieces).length
  ));
  for (const layer of layers) {
    const heading = HEADINGS[layer.kind] ?? (layer.model ? "Results" : "Data");
    const label = layer.kind === "attribution" ? `${heading}: ${layer.method}` : heading;
    if (!groups.has(label)) groups.set(label, make("optgroup", { label }));
    groups.get(label).append(new Option(layer.title, keyOf(layer)));
  }
  select.replaceChildren(...groups.values());
  select.value = [wanted, "predicted", "observed"].find((key) => layers.some((layer) => keyOf(layer) === key));
  return layers;
}

function showLegend(layer, values, period) {
  const entry = (text, colour) => make("span", {}, make("i", { style: `background: ${colour}` }), text);
  const entries = values ? layer.legend.labels.map((text, at) => entry(text, layer.legend.colours[at])) : [];
  const blank = layer.omitted.includes(period) ? OMITTED : "no value";
  if (!values || values.some(Number.isNaN)) entries.push(entry(blank, run.colours.blank));
  byId("legend").replaceChildren(make("b", {}, layer.heading + (layer.maker && ` (${layer.maker})`)), ...entries);
}

function fillsOf({ legend }, values) {
  const breaks = legend.breaks.map(Math.fround);
  return Array.from(values ?? [], (value) => (
    Number.isNaN(value) ? null : legend.colours[breaks.filter((cut) => value >= cut).length]
  ));
}

loadSites().then(async (sites) => {
  const [models, layers, periods, panel, tip] = ["model", "layer", "period", "place", "tip"].map(byId);
  let offered, layer, values, chosen = null, turn = 0;
  const sheet = run.sites.placed ? new Sheet(byId("canvas"), sites, choose, hover) : null;

  function hover(site, [x, y] = []) {
    tip.hidden = !site;
    if (!site) return;
    tip.textContent = `${site.name}\n${spelled(layer, values?.[site.id])}`;
    tip.style.left = `${Math.min(x + 14, sheet.width - tip.offsetWidth - 4)}px`;
    tip.style.top = `${Math.min(y + 14, sheet.height - tip.offsetHeight - 4)}px`;
  }

  function choose(site) {
    chosen = site;
    panel.scrollTop = 0;
    return update();
  }

  function visit(site) {
    sheet?.visit(site);
    choose(site);
  }

  async function update() {
    const mine = ++turn;
    byId("map").ariaBusy = true;
    const state = { model: models.value, period: periods.selectedIndex, layer: offered.find((each) => keyOf(each) === layers.value) };
    const found = await valuesOf(state.layer, state.period);
    const place = chosen && new Place(sites, chosen, state);
    const content = place ? await place.content() : extremes(sites, state.layer, found, visit);
    if (mine !== turn) return;
    [layer, values] = [state.layer, found];
    showLegend(layer, values, state.period);
    panel.replaceChildren(...content);
    if (sheet) {
      sheet.measure();
      Object.assign(sheet, { chosen, fills: fillsOf(layer, values), links: place?.links ?? [] }).draw();
    }
    await Promise.all(place?.charts.map((chart) => draw(...chart)) ?? []);
    if (mine === turn) byId("map").ariaBusy = false;
  }

  models.append(...run.models.map((name) => new Option(name, name)));
  periods.append(...run.periods.map((name) => new Option(name, name)));
  offered = offerLayers(layers, models.value);
  periods.selectedIndex = Math.max(...Object.keys(offered.find((each) => keyOf(each) === layers.value).pieces));
  models.onchange = () => { offered = offerLayers(layers, models.value); update(); };
  layers.onchange = periods.onchange = update;
  searchable(byId("search"), byId("matches"), sites, visit);
  await update();
});

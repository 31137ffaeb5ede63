// The panel beside the map: one place's prediction, interval, attributions and subgraph.

const TOP_FEATURES = 8;

const layerOf = (kind, model = "") => run.layers.find((layer) => layer.kind === kind && layer.model === model);
const facts = (rows) => make("dl", {}, ...rows.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]));
const note = (...content) => make("p", { className: "note" }, ...content);

class Place {
  constructor(sites, site, { model, period, layer }) {
    Object.assign(this, { sites, site, model, period, layer, charts: [], links: [] });
  }

  async value(layer) {
    return (await valuesOf(layer, this.period))?.[this.site.id] ?? NaN;
  }

  async text(layer) {
    return layer.omitted.includes(this.period) ? OMITTED : spelled(layer, await this.value(layer));
  }

  chart(className, spec, rows) {
    const container = make("div", { className: `chart ${className}` });
    this.charts.push([container, { ...spec, data: { name: "rows" }, datasets: { rows } }]);
    return container;
  }

  async summary() {
    const own = (kind) => layerOf(kind, this.model), rows = [], shown = new Set();
    const add = async (layer, title) => {
      if (layer && !shown.has(layer)) rows.push([title ?? layer.title, await this.text(layer)]);
      shown.add(layer);
    };
    await add(own("predicted"), own("predicted")?.heading);
    if (!Number.isNaN(await this.value(own("lower")))) {
      rows.push(["90% interval", `${await this.text(own("lower"))} to ${await this.text(own("upper"))}`]);
    }
    await add(own("probability"));
    await add(layerOf("observed"));
    await add(own("class"));
    await add(own("residual"), "Residual");
    for (const layer of [layerOf("count"), layerOf("regime"), this.layer]) await add(layer);
    return facts(rows);
  }

  async attributions(explanation) {
    const layers = run.layers.filter((layer) => (
      layer.kind === "attribution" && layer.model === explanation.model && layer.method === explanation.method
    ));
    const all = await Promise.all(layers.map(async (layer) => ({ layer, value: await this.value(layer) })));
    const top = all.filter(({ value }) => value).sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
    const omitted = layers.filter((layer) => layer.omitted.includes(this.period)).length;
    const gap = omitted ? [note(`${omitted} of its ${layers.length} attributions are ${OMITTED}.`)] : [];
    if (!top.length) return gap;
    const { raises, lowers, blue } = run.colours;
    const rows = top.slice(0, TOP_FEATURES).map(({ layer, value }) => ({
      label: layer.row, value, text: spelled(layer, value), colour: !explanation.signed ? blue : value > 0 ? raises : lowers,
    }));
    const bars = [make("h4", {}, `Strongest attributions (${explanation.name})`), this.chart("bars", explanation.bars, rows), ...gap];
    return explanation.links ? [...bars, ...(await this.subgraph(explanation, top[0].layer.row))] : bars;
  }

  async subgraph(explanation, ownFeature) {
    const [spots, focals, neighbours, features, weights] = await Promise.all(
      [...explanation.links, explanation.weights].map(numbers),
    );
    const { site, sites } = this, spot = this.period * sites.length + site.id;
    const row = (from, to, feature, value) => ({
      site: from.id, site2: to.id, name: from.name, feature, value, own: site.id,
      dx: from.x - site.x, dy: from.y - site.y, dx2: to.x - site.x, dy2: to.y - site.y,
    });
    const rows = [row(site, site, ownFeature, null)];
    for (let at = spots.indexOf(spot); spots[at] === spot; at++) {
      const [from, to] = [sites[neighbours[at]], sites[focals[at]]];
      rows.push(row(from, to, explanation.features[features[at]], weights[at]));
      this.links.push({ from, to, strength: weights[at] / rows[1].value });
    }
    if (rows.length < 2) return [];
    const caption = note("A darker link matters more. Directions are true; distances are not.");
    return [make("h4", {}, "Explanation subgraph"), this.chart("subgraph", run.subgraph, rows), caption];
  }

  async features() {
    const rank = (layer) => run.drivers.indexOf(layer.feature) >>> 0;
    const layers = run.layers.filter((layer) => layer.kind === "feature").sort((a, b) => rank(a) - rank(b));
    const rows = await Promise.all(layers.map(async (layer) => [layer.title, await this.text(layer)]));
    const rest = rows.splice(TOP_FEATURES);
    const more = rest.length ? [make("details", {}, make("summary", {}, `${rest.length} more`), facts(rest))] : [];
    return rows.length ? [make("h4", {}, "Its features"), facts(rows), ...more] : [];
  }

  async content() {
    const explanations = run.explanations.filter((each) => each.model === this.model), reasons = [];
    for (const explanation of explanations) reasons.push(...(await this.attributions(explanation)));
    if (!reasons.length) {
      const others = [...new Set(run.explanations.map((each) => each.model))].filter((name) => name !== this.model);
      reasons.push(others.length
        ? note(`There are no attributions of ${this.model} here. Try the model ${others.join(" or ")}.`)
        : note(make("code", {}, "kgml explain RUN"), " adds the reasons for each prediction."));
    }
    const about = [whereabouts(this.site), run.periods[this.period], this.model].filter(Boolean).join(" · ");
    return [make("h3", {}, this.site.name), note(about), await this.summary(), ...reasons, ...(await this.features())];
  }
}

// With no place chosen, the panel offers those at each end of the layer.
function extremes(sites, layer, values, onChoose) {
  const hint = note("Click a place, or find it by name, to see its prediction and the reasons for it.");
  if (!values || layer.classes.length) return [hint];
  const ranked = sites.filter((site) => !Number.isNaN(values[site.id])).sort((a, b) => values[b.id] - values[a.id]);
  const list = (some) => facts(some.map((site) => (
    [make("button", { onclick: () => onChoose(site) }, site.name), spelled(layer, values[site.id])]
  )));
  return [
    make("h3", {}, layer.heading), hint,
    make("h4", {}, "Highest"), list(ranked.slice(0, 6)), make("h4", {}, "Lowest"), list(ranked.slice(-6).reverse()),
  ];
}

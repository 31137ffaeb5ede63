// Draws the Vega-Lite specifications that `kgml report --figures` saves, each as it comes into view.

// The libraries follow this script, so that the map does not wait for them.
const libraries = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function viewOf(spec, options) {
  await libraries;
  if (spec.projection) {
    spec.datasets.shapes = (await loadSites()).filter((site) => !Number.isNaN(site.x)).map(({ id, x, y, rings }) => (
      { type: "Feature", id, x, y, geometry: rings.length ? { type: "Polygon", coordinates: rings } : null }
    ));
  }
  const compiled = vegaLite.compile({ ...spec, config: run.config }, { logger: vega.logger(vega.Error) }).spec;
  return new vega.View(vega.parse(compiled), options).runAsync();
}

function fitted(spec, width) {
  if (spec.facet) {
    const panels = new Set(spec.datasets.rows.map((row) => row.panel)).size;
    const columns = Math.max(1, Math.min(panels, Math.floor(width / 240)));
    return { ...spec, columns, spec: { ...spec.spec, width: Math.min((width - 70) / columns - 40, 280) } };
  }
  if (spec.projection) {
    const shrink = Math.min(1, (width - 16) / spec.width, 480 / spec.height);
    return { ...spec, width: Math.max(spec.width * shrink, Math.min(width - 16, 300)), height: spec.height * shrink };
  }
  const square = spec.height === spec.width && Math.min(width, spec.width);
  return { ...spec, width: square || width, height: square || spec.height, autosize: { type: "fit-x", contains: "padding" } };
}

function draw(container, spec) {
  const renderer = spec.projection || spec.datasets.rows.length > 1500 ? "canvas" : "svg";
  return viewOf(fitted(spec, container.clientWidth || 340), { container, renderer });
}

const specOf = (figure) => unpacked(figure.dataset.piece).json();

let drawing = Promise.resolve();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    watcher.unobserve(target);
    drawing = drawing
      .then(async () => draw(target.querySelector(".chart"), await specOf(target)))
      .then(() => (target.dataset.drawn = ""), reportError);
  }
}, { rootMargin: "300px" });

function watchFigures() {
  for (const figure of document.querySelectorAll("figure")) watcher.observe(figure);
}

let pageWidth = innerWidth, resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  if (pageWidth !== innerWidth) resizing = setTimeout(() => ((pageWidth = innerWidth), watchFigures()), 200);
});
watchFigures();

addEventListener("click", async ({ target }) => {
  const { csv, format, name } = target.dataset ?? {};
  // The byte order mark makes Excel read it as UTF-8.
  if (csv) download(new Blob(["\ufeff", await unpacked(csv).blob()], { type: "text/csv" }), `${name}.csv`);
  if (!format) return;
  const figure = target.closest("figure");
  const title = figure.querySelector("h3").textContent;
  const view = await viewOf({ ...(await specOf(figure)), title }, { renderer: "none" });
  const image = format === "svg"
    ? new Blob([await view.toSVG()], { type: "image/svg+xml" })
    : await view.toCanvas(3).then((canvas) => new Promise((resolve) => canvas.toBlob(resolve)));
  download(image, `${figure.dataset.name}.${format}`);
});

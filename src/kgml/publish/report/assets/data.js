// The run's data, unpacked on demand. Its text enters the page through `make` alone, and so stays text.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("run").textContent);
const pieces = byId("pieces").textContent.split(" ");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function once(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}

function unpacked(piece) {
  const text = atob(pieces[piece]);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

const numbers = once(async (piece) => {
  const planes = new Uint8Array(await unpacked(piece).arrayBuffer());
  const count = planes.length / 4;
  const bytes = new Uint8Array(planes.length);
  for (let at = 0; at < planes.length; at++) bytes[(at % count) * 4 + Math.floor(at / count)] = planes[at];
  return new Float32Array(bytes.buffer);
});

// Each site has a name, a code, a parent's name, a centre x and y, and the rings of its outline.
const loadSites = once(async () => {
  const about = run.sites;
  const [[names, codes, parents], centres, steps, sizes, owners] = await Promise.all([
    unpacked(about.names).json(),
    ...[about.centres, about.steps, about.ringSizes, about.ringSites].map(numbers),
  ]);
  const sites = names.map((name, id) => (
    { id, name, code: codes[id], parent: parents[id], x: centres[2 * id], y: centres[2 * id + 1], rings: [] }
  ));
  let x = 0, y = 0, at = 0;
  sizes.forEach((size, ring) => {
    const points = [];
    for (; points.length < size; at++) points.push([(x += steps[at]), (y += steps[steps.length / 2 + at])]);
    sites[owners[ring]].rings.push(points);
  });
  return sites;
});

// By site, or null where the layer has no values in that period.
const valuesOf = async (layer, period) => (layer && period in layer.pieces ? numbers(layer.pieces[period]) : null);

const OMITTED = "not in this file";
const formatter = once((digits) => new Intl.NumberFormat("en", { maximumSignificantDigits: digits }));

function spelled(layer, value) {
  if (value === undefined || Number.isNaN(value)) return "no value";
  if (layer.classes.length) return layer.classes[value];
  const whole = Math.min(7, Math.floor(Math.log10(Math.abs(value) || 1)) + 1);
  const digits = layer.rough || layer.unit ? 3 : Math.max(whole, 4);
  const text = formatter(digits).format(layer.unit && !layer.signed ? Math.round(value * 10) / 10 : value);
  return (layer.signed && value > 0 ? "+" : "") + text.replace("-", "−") + layer.unit;
}

const whereabouts = (site) => [site.parent, site.code].filter(Boolean).join(" · ");

function download(content, name) {
  const href = URL.createObjectURL(content);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

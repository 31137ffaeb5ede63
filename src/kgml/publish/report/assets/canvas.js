// The map's drawing, panning and zooming. A point of the sheet lies at (x * zoom + left, y * zoom + top).

const EARTH_RADIUS_M = 6371000;

function boxOf(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    box[0] = Math.min(box[0], x); box[1] = Math.min(box[1], y);
    box[2] = Math.max(box[2], x); box[3] = Math.max(box[3], y);
  }
  return box;
}

class Sheet {
  fills = [];
  links = [];
  chosen = null;

  constructor(canvas, sites, onChoose, onHover) {
    Object.assign(this, { canvas, pen: canvas.getContext("2d"), onChoose, onHover });
    this.shapes = new Map();
    for (const site of sites.filter((each) => !Number.isNaN(each.x))) {
      const path = site.rings.length ? new Path2D() : null;
      for (const ring of site.rings) ring.forEach(([x, y], at) => (at ? path.lineTo(x, y) : path.moveTo(x, y)));
      this.shapes.set(site, { path, box: boxOf(path ? site.rings.flat() : [[site.x, site.y]]) });
    }
    this.measure();
    new ResizeObserver(() => this.measure() && this.draw()).observe(canvas.parentElement);
    this.listen();
  }

  measure() {
    const { clientWidth: width, clientHeight: height } = this.canvas.parentElement;
    if (width === this.width && height === this.height) return false;
    const zoomed = this.zoom > this.widest * 1.01;
    if (zoomed) { this.left += (width - this.width) / 2; this.top += (height - this.height) / 2; }
    Object.assign(this, { width, height, ratio: Math.min(devicePixelRatio, 2) });
    Object.assign(this.canvas, { width: width * this.ratio, height: height * this.ratio });
    this.widest = this.zoomFor(run.sites.box);
    if (!zoomed) this.frame(run.sites.box);
    return true;
  }

  zoomFor([x0, y0, x1, y1]) {
    return Math.min(this.width / (x1 - x0), this.height / (y1 - y0));
  }

  frame(box, zoom = this.zoomFor(box)) {
    this.zoom = zoom;
    this.left = this.width / 2 - (zoom * (box[0] + box[2])) / 2;
    this.top = this.height / 2 - (zoom * (box[1] + box[3])) / 2;
  }

  // Brings a site to the middle, with its surroundings.
  visit(site) {
    const shape = this.shapes.get(site);
    if (!shape) return;
    const zoom = shape.path ? this.zoomFor(shape.box) / 7 : (this.widest * Math.sqrt(this.shapes.size)) / 6;
    if (zoom > this.widest * 1.5) this.frame(shape.box, zoom);
    else this.frame(run.sites.box);
  }

  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    factor = Math.min(Math.max(this.zoom * factor, this.widest), this.widest * 4000) / this.zoom;
    this.zoom *= factor;
    this.moveBy((x - this.left) * (1 - factor), (y - this.top) * (1 - factor));
  }

  // Slides the last picture while a gesture lasts, and draws again when it rests.
  moveBy(dx, dy) {
    this.left += dx; this.top += dy;
    const scale = this.zoom / this.drawn.zoom;
    const [x, y] = [this.left - scale * this.drawn.left, this.top - scale * this.drawn.top];
    this.canvas.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    clearTimeout(this.resting);
    this.resting = setTimeout(() => this.draw(), 80);
  }

  get radius() {
    return Math.min(run.sites.radius * (this.zoom / this.widest) ** 0.4, 9);
  }

  pathOf(site, margin = 0) {
    const { path } = this.shapes.get(site);
    if (path) return path;
    const dot = new Path2D();
    dot.arc(site.x, site.y, (this.radius + margin) / this.zoom, 0, 7);
    return dot;
  }

  draw() {
    const { pen, zoom, left, top, ratio, width, height, radius } = this;
    this.drawn = { zoom, left, top };
    this.canvas.style.transform = "";
    this.canvas.classList.toggle("close", zoom > this.widest * 1.01);
    pen.resetTransform();
    pen.clearRect(0, 0, width * ratio, height * ratio);
    pen.setTransform(zoom * ratio, 0, 0, zoom * ratio, left * ratio, top * ratio);
    pen.lineJoin = "round";
    const seen = [-left - 9, -top - 9, width - left + 9, height - top + 9].map((edge) => edge / zoom);
    const outline = (path, colour, pixels) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: pixels / zoom }).stroke(path);
    };
    for (const [site, { path, box }] of this.shapes) {
      if (box[2] < seen[0] || box[3] < seen[1] || box[0] > seen[2] || box[1] > seen[3]) continue;
      const across = path ? Math.max(box[2] - box[0], box[3] - box[1]) * zoom : 2 * radius;
      pen.fillStyle = this.fills[site.id] ?? run.colours.blank;
      if (across < (path ? 1.5 : 4)) {
        // Too small for its shape to show, and a square is much quicker.
        const side = Math.max(across, 1.2) / zoom;
        pen.fillRect(site.x - side / 2, site.y - side / 2, side, side);
        continue;
      }
      const shape = this.pathOf(site);
      pen.fill(shape);
      if (!path || across > 14) outline(shape, path ? "#a3afbc" : "#1c243070", 0.5);
    }
    for (const { from, to, strength } of this.links) {
      const line = new Path2D(`M${from.x} ${from.y}L${to.x} ${to.y}`);
      pen.globalAlpha = 0.15 + 0.85 * strength;
      outline(line, "white", 2.2 + 2 * strength);
      outline(line, run.colours.ink, 0.6 + 2 * strength);
    }
    pen.globalAlpha = 1;
    if (this.shapes.has(this.chosen)) {
      outline(this.pathOf(this.chosen, 4), "white", 5);
      outline(this.pathOf(this.chosen, 4), run.colours.ink, 2.2);
    }
    this.drawScale();
  }

  drawScale() {
    const { top, unit } = run.sites;
    const metres = (EARTH_RADIUS_M * unit) / this.zoom / Math.cosh(top + (unit * (this.height / 2 - this.top)) / this.zoom);
    const power = 10 ** Math.floor(Math.log10(110 * metres));
    const length = power * [5, 2, 1].find((step) => step * power <= 110 * metres);
    byId("scale").style.width = `${length / metres}px`;
    byId("scale").textContent = length < 1000 ? `${length} m` : `${length / 1000} km`;
  }

  siteAt(left, top) {
    const [x, y] = [(left - this.left) / this.zoom, (top - this.top) / this.zoom];
    let found = null, nearest = (this.radius + 8) / this.zoom;
    this.pen.resetTransform();
    for (const [site, { path, box }] of this.shapes) {
      const inBox = x >= box[0] && x <= box[2] && y >= box[1] && y <= box[3];
      if (path && inBox && this.pen.isPointInPath(path, x, y)) return site;
      const distance = Math.hypot(site.x - x, site.y - y);
      if (distance < nearest) [found, nearest] = [site, distance];
    }
    return found;
  }

  listen() {
    const view = this.canvas, fingers = new Map();
    const at = (event) => {
      const corner = view.parentElement.getBoundingClientRect();
      return [event.clientX - corner.left, event.clientY - corner.top];
    };
    let travelled = 0;
    view.onpointerdown = (event) => {
      view.setPointerCapture(event.pointerId);
      travelled = fingers.size ? Infinity : 0;
      fingers.set(event.pointerId, at(event));
    };
    view.onpointermove = (event) => {
      const now = at(event), before = fingers.get(event.pointerId);
      this.onHover(before ? null : this.siteAt(...now), now);
      if (!before) return;
      const other = [...fingers.values()].find((finger) => finger !== before);
      const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
      fingers.set(event.pointerId, now);
      travelled += apart(now, before);
      if (other) this.zoomBy(apart(now, other) / (apart(before, other) || 1), ...other);
      else if (travelled > 4) this.moveBy(now[0] - before[0], now[1] - before[1]);
    };
    view.onpointerup = (event) => {
      if (fingers.delete(event.pointerId) && travelled <= 4) this.onChoose(this.siteAt(...at(event)));
    };
    view.onpointercancel = (event) => fingers.delete(event.pointerId);
    view.onpointerleave = () => this.onHover(null);
    view.ondblclick = (event) => this.zoomBy(2.5, ...at(event));
    view.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(2 ** (-Math.max(-60, Math.min(60, event.deltaY)) / 80), ...at(event));
    }, { passive: false });
    byId("closer").onclick = () => this.zoomBy(2);
    byId("further").onclick = () => this.zoomBy(0.5);
    byId("whole").onclick = () => { this.frame(run.sites.box); this.draw(); };
  }
}

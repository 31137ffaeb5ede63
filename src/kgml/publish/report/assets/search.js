// Finds places by any words of their name, code or parent, whatever the case or accents.

const MOST_MATCHES = 8;
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

function searchable(input, list, sites, onChoose) {
  const entries = once(() => sites.map((site) => (
    { site, name: folded(site.name), code: folded(site.code), all: folded(`${site.name} ${site.code} ${site.parent}`) }
  )));
  let matches = [], active = 0;

  function show() {
    list.hidden = !input.value.trim() || document.activeElement !== input;
    input.ariaExpanded = !list.hidden;
    const items = matches.map(({ site }, at) => make(
      "li", { role: "option", ariaSelected: at === active, onclick: () => choose(site) },
      site.name, " ", make("small", {}, whereabouts(site)),
    ));
    list.replaceChildren(...(items.length ? items : [make("li", {}, "No such place")]));
  }

  function choose(site) {
    input.value = site.name;
    input.blur();
    onChoose(site);
  }

  input.oninput = input.onfocus = () => {
    const asked = folded(input.value), words = asked.split(/\s+/);
    const rank = ({ name, code }) => [name === asked || code === asked, name.startsWith(asked), name.includes(asked), true].indexOf(true);
    matches = entries().filter(({ all }) => words.every((word) => all.includes(word)));
    matches = matches.sort((a, b) => rank(a) - rank(b)).slice(0, MOST_MATCHES);
    active = 0;
    show();
  };
  input.onblur = () => { list.hidden = true; input.ariaExpanded = false; };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (event.isComposing || list.hidden || !matches.length) return;
    if (event.key === "Enter") choose(matches[active].site);
    if (step === undefined) return;
    event.preventDefault();
    active = (active + step) % matches.length;
    show();
  };
  list.onmousedown = (event) => event.preventDefault();
}

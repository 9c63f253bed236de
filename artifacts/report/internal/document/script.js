"use strict";
// Text from the run is only ever set as text, never as markup.
function element(name, parent, text) {
  const child = parent.appendChild(document.createElement(name));
  child.textContent = text ?? "";
  return child;
}

const tip = element("div", document.body);
tip.id = "tip";
tip.role = "status";
tip.hidden = true;
const cursor = document.createElementNS(document.getElementById("markers").namespaceURI, "path");
cursor.classList.add("cursor");

function hideTip() {
  tip.hidden = true;
  cursor.remove();
}

// Each of rows is a name and, if it has one, a value.
function showTip(x, y, title, rows) {
  tip.replaceChildren();
  element("b", tip, title);
  for (const row of rows) {
    const line = element("div", tip);
    row.forEach(text => element("span", line, text));
  }
  tip.hidden = false;
  const gap = 14, { offsetWidth: width, offsetHeight: height } = tip;
  tip.style.left = Math.max(0, x + gap + width > document.documentElement.clientWidth ? x - gap - width : x + gap) + "px";
  tip.style.top = Math.max(0, y + gap + height > innerHeight ? y - gap - height : y + gap) + "px";
}

// See hoverValues in chart.go for the format. pick chooses among the stops' pixels.
function showStop(chart, y, pick) {
  const [[unit, ...names], ...stops] = chart.dataset.values.split("\n").map(line => line.split("\t"));
  if (stops.length === 0) return;
  chart.stop = Math.max(0, Math.min(pick(stops.map(stop => Number(stop[0]))), stops.length - 1));
  const [x, label, ...values] = stops[chart.stop];
  const grid = chart.querySelector(".grid").getBBox();
  cursor.setAttribute("d", `M${x} ${grid.y}v${grid.height}`);
  chart.prepend(cursor);
  const rows = values.flatMap((value, i) => value ? [[names[i], `${value} ${unit}`]] : []);
  showTip(new DOMPoint(x, 0).matrixTransform(chart.getScreenCTM()).x, y, label, rows);
}

function point(event) {
  const chart = event.target.closest("svg.chart"), tile = event.target.closest("[data-tip]");
  hideTip();
  if (chart) {
    const { x } = new DOMPoint(event.clientX, 0).matrixTransform(chart.getScreenCTM().inverse());
    showStop(chart, event.clientY, xs => xs.reduce((best, _, i) => Math.abs(xs[i] - x) < Math.abs(xs[best] - x) ? i : best, 0));
  } else if (tile) {
    const [title, ...lines] = tile.dataset.tip.split("\n");
    showTip(event.clientX, event.clientY, title, lines.map(line => [line]));
  }
}
addEventListener("pointermove", point);
addEventListener("pointerdown", point);
addEventListener("scroll", hideTip);
addEventListener("keydown", event => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key], chart = event.target;
  if (!step || !chart.matches("svg.chart")) return hideTip();
  event.preventDefault();
  showStop(chart, chart.getBoundingClientRect().top, () => (chart.stop ?? -1) + step);
});

// A long table gets a search, which looks through the rows that do not show yet too.
for (const more of document.querySelectorAll("section > .table > .more, section > details .more, section > .map .more")) {
  const table = more.parentElement, box = element("div", table);
  const input = element("input", box), count = element("span", box);
  box.className = "search";
  input.type = "search";
  input.placeholder = input.ariaLabel = "Search the rows";
  table.prepend(box);
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase().match(/\S+/g) ?? [], rows = table.querySelector("tbody").rows;
    const mostShown = 200;
    let found = 0;
    for (const row of rows) {
      row.searched ??= Array.from(row.cells, cell => cell.textContent).join(" ").toLowerCase();
      const matches = wanted.length > 0 && wanted.every(word => row.searched.includes(word));
      row.classList.toggle("found", matches && ++found <= mostShown);
    }
    table.classList.toggle("searching", wanted.length > 0);
    count.textContent = wanted.length === 0 ? "" :
      `${found} of ${rows.length} rows match “${input.value}”${found > mostShown ? `; the first ${mostShown} are shown` : ""}`;
  });
}

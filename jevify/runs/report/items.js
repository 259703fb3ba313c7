// Draws and filters the table of items. Users' text only ever enters the page as text nodes.
"use strict";

const PAGE_SIZE = 50;
const MAX_CHOICES = 1000;

const byId = (id) => document.getElementById(id);
const { items, thumbnails, notes } = JSON.parse(byId("data").textContent);
const number = (count) => count.toLocaleString("en-US");

let matches = items;
let cell = null;

function element(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function prose(className, text) {
  if (!text) return null;
  const node = element("p", className, text);
  node.dir = "auto";
  return node;
}

function thumbnail(name) {
  if (!Object.hasOwn(thumbnails, name)) return element("small", "", "(image not in this report) ");
  const image = new Image();
  image.src = `data:image/jpeg;base64,${thumbnails[name]}`;
  image.alt = "The item's image";
  return image;
}

function option(item, [position, name, probability]) {
  const isGold = position === item.gold;
  const isMistake = item.top.includes(position) && item.gold !== undefined && !isGold;
  const node = element(
    "div",
    `option ${isGold ? "gold" : isMistake ? "mistake" : ""}`,
    prose("", name || "(empty)"),
    isGold && element("small", "", "gold"),
    element("span", "", item.unseen?.includes(position) ? "unseen" : probability.toFixed(3)),
  );
  node.style.setProperty("--share", `${probability * 100}%`);
  return node;
}

function evidence(item) {
  if (!item.prompt) return null;
  const tokens = item.tokens.map(([text, share]) => `${share.toFixed(6)}  ${text}`).join("\n");
  return element(
    "details",
    "",
    element("summary", "", "What was sent, and what came back"),
    element("pre", "", item.prompt),
    tokens && element("pre", "", tokens),
  );
}

function row(item) {
  const flags = ["abstained", "flipped"].filter((flag) => item[flag]);
  return element(
    "tr",
    "",
    element(
      "td",
      "",
      ...[item.outcome, ...flags].map((name) => element("span", `badge ${name}`, name)),
      prose("id", item.id),
      prose("caption", item.group),
      !byId("file").hidden && prose("caption", item.file),
    ),
    element(
      "td",
      "",
      ...(item.thumbnails ?? []).map(thumbnail),
      prose("state", item.state),
      prose(item.state ? "caption" : "", item.question),
      evidence(item),
    ),
    element(
      "td",
      "",
      prose("error", item.error),
      ...(item.options ?? []).map((each) => option(item, each)),
      item.more && element("small", "", `and ${item.more} more`),
    ),
  );
}

function searchable(item) {
  item.text ??= [item.id, item.question, item.state, item.file, item.group, item.error]
    .concat((item.options ?? []).map(([, name]) => name))
    .join("\n")
    .toLowerCase();
  return item.text;
}

function hasOutcome(item, outcome) {
  return !outcome || item.outcome === outcome || item[outcome] === true;
}

function applyFilters() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [outcome, file, group] = ["outcome", "file", "group"].map((id) => byId(id).value);
  matches = items.filter(
    (item) =>
      hasOutcome(item, outcome) &&
      (!file || item.file === file) &&
      (!group || item.group === group) &&
      (!cell || (item.gold === cell.gold && item.top?.includes(cell.answer))) &&
      words.every((word) => searchable(item).includes(word)),
  );
  byId("cell").hidden = !cell;
  byId("count").textContent = `${number(matches.length)} of ${number(items.length)} items`;
  byId("rows").replaceChildren();
  showMore();
}

function showMore() {
  const shown = byId("rows").childElementCount;
  byId("rows").append(...matches.slice(shown, shown + PAGE_SIZE).map(row));
  byId("more").hidden = shown + PAGE_SIZE >= matches.length;
}

function offer(id, valuesOf) {
  const counts = new Map();
  for (const value of items.flatMap(valuesOf).filter(Boolean)) {
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  // A menu of thousands is no use, and the search still finds each of them.
  byId(id).hidden = counts.size < 2 || counts.size > MAX_CHOICES;
  if (byId(id).hidden) return;
  for (const value of [...counts.keys()].sort()) {
    byId(id).add(new Option(`${value} (${number(counts.get(value))})`, value));
  }
}

function selectCell(event) {
  const link = event.target.closest("a[data-gold]");
  if (!link) return;
  for (const id of ["search", "outcome", "file", "group"]) byId(id).value = "";
  cell = { gold: Number(link.dataset.gold), answer: Number(link.dataset.answer) };
  byId("cell").textContent = `${(link.querySelector("title") ?? link).textContent} ×`;
  applyFilters();
}

offer("outcome", (item) => [item.outcome, item.abstained && "abstained", item.flipped && "flipped"]);
offer("file", (item) => [item.file]);
offer("group", (item) => [item.group]);
byId("notes").append(...notes.map((note) => element("strong", "", ` ${note}`)));
byId("items").addEventListener("input", applyFilters);
byId("more").addEventListener("click", showMore);
byId("cell").addEventListener("click", () => {
  cell = null;
  applyFilters();
});
document.addEventListener("click", selectCell);
applyFilters();

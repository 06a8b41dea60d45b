// The rows of report.html. Only one page of them exists at a time.
import { Comparison } from "shared/comparison.js";
import { button, element, fill, find, number, once, shortcut, within } from "shared/dom.js";
import { Sight } from "shared/sight.js";

const ROWS_PER_PAGE = 20;
const PHOTOS_AT_FIRST = 12;
const closer = find("#closer");
const comparison = new Comparison({ marks: true });
export const sight = new Sight((isSeen) => (closer.ariaBusy = !isSeen));
let compared; // The row.

export const data = JSON.parse(find("#data").textContent);
export const everyRow = data.queries.length ? data.queries : data.sheets;
export const state = { rows: everyRow, kind: "", row: 0, photo: 0 };
// review.js sets these.
export const hooks = { filters: { "": () => true }, badgeOf: () => null, onMove() {} };
export const photosOf = (row) => row.candidates ?? row.photos;

const address = (picture) => `${data.folder}/${picture}`;
const firstOfPage = () => state.row - (state.row % ROWS_PER_PAGE);
const noteLostPictures = () => (find("#lost").hidden = false);

function caption(photo) {
  return element(
    "figcaption",
    {},
    photo.chance && element("span", { className: "chance" }, photo.chance),
    element("strong", {}, photo.label),
    photo.right && element("span", { className: "right" }, " ✓ right"),
    photo.kind === "wrong" && element("span", { className: "wrong" }, " ✗ missed"),
    photo.chance?.endsWith("%") &&
      element("meter", { value: photo.share ?? 0, hidden: !("share" in photo) }),
    hooks.badgeOf(photo),
    element("small", {}, photo.path),
  );
}

function figure(photo, properties) {
  const picture = photo.picture
    ? element("img", { src: address(photo.picture), alt: photo.path, onerror: noteLostPictures })
    : element("div", { className: "missing" }, "Cannot be read");
  return element("figure", properties, picture, caption(photo));
}

function section(row, index) {
  const photos = photosOf(row);
  const shown = row.expanded ? photos : photos.slice(0, PHOTOS_AT_FIRST);
  const figures = shown.map((photo, place) => {
    const onclick = once(() => {
      moveTo(index, place);
      lookCloser();
    });
    return figure(photo, { className: photo.example ? "choice example" : "choice", onclick });
  });
  const onclick = once(() => index === state.row || highlight(index, 0));
  if (row.candidates) {
    const none =
      !photos.length && element("p", {}, "Nothing in the catalogue looks like this photo.");
    const all = element(
      "div",
      { className: "photos" },
      figure(row, { className: "asked" }),
      figures,
      none,
    );
    return element("section", { className: "query", onclick }, all);
  }
  const expand = () => {
    row.expanded = true;
    drawPage();
  };
  return element(
    "section",
    { onclick },
    element("h2", {}, row.title),
    element("p", { className: "note" }, row.note),
    element("div", { className: "photos" }, figures),
    shown.length < photos.length && button("Show the rest", expand),
  );
}

export function drawPage() {
  const first = firstOfPage();
  const rows = state.rows.slice(first, first + ROWS_PER_PAGE);
  const last = first + rows.length;
  fill(
    find("#rows"),
    rows.map((row, place) => section(row, first + place)),
  );
  find("#position").textContent = rows.length
    ? `${first + 1}–${last} of ${number(state.rows.length)}`
    : "Nothing found";
  find("#previous").disabled = first === 0;
  find("#next").disabled = last >= state.rows.length;
  highlight(state.row, state.photo);
}

function highlight(row, photo) {
  Object.assign(state, { row, photo });
  find(".current")?.classList.remove("current");
  find(".chosen")?.classList.remove("chosen");
  const current = find("#rows").children[row - firstOfPage()];
  current?.classList.add("current");
  current?.querySelectorAll(".choice")[photo]?.classList.add("chosen");
  hooks.onMove();
}

export function moveTo(index, photo) {
  if (!state.rows.length) return;
  const before = firstOfPage();
  state.row = within(index, 0, state.rows.length - 1);
  const row = state.rows[state.row];
  const place = within(photo, 0, photosOf(row).length - 1);
  const opens = place >= PHOTOS_AT_FIRST && !row.expanded;
  row.expanded ||= opens;
  if (opens || before !== firstOfPage()) drawPage();
  highlight(state.row, place);
  document.body.style.setProperty("--below-nav", `${find("nav").offsetHeight + 6}px`);
  for (const part of [find(".current"), find(".chosen")])
    part?.scrollIntoView({ block: "nearest" });
  if (closer.open) lookCloser();
}

export function reveal(row) {
  if (!state.rows.includes(row)) {
    find("#search").value = "";
    filter("");
  }
  moveTo(state.rows.indexOf(row), 0);
}

// Whether most of it, or as much as the window has room for, can be seen.
export function isInSight(part) {
  const { top, bottom, height } = part.getBoundingClientRect();
  const room = innerHeight - find("nav").offsetHeight;
  const seen =
    Math.min(bottom, innerHeight) - Math.max(top, find("nav").getBoundingClientRect().bottom);
  return seen >= 0.6 * Math.min(height, room);
}

function followScrolling() {
  const place = [...find("#rows").children].findIndex(isInSight);
  if (place >= 0 && !closer.open && !isInSight(find(".current")))
    highlight(firstOfPage() + place, 0);
}

function filter(kind = state.kind) {
  for (const one of document.querySelectorAll("[data-kind]"))
    one.ariaPressed = one.dataset.kind === kind;
  const text = find("#search").value.trim().toLowerCase();
  const words = (one) => `${one.title ?? ""} ${one.label ?? ""} ${one.path ?? ""}`.toLowerCase();
  const hasText = (row) =>
    !text || [row, ...photosOf(row)].some((one) => words(one).includes(text));
  const isOfKind = hooks.filters[kind] ?? ((row) => row.kind === kind);
  const rows = everyRow.filter((row) => isOfKind(row) && hasText(row));
  Object.assign(state, { rows, kind, row: 0, photo: 0 });
  drawPage();
}

function unpacked(points) {
  const values = Array.from(atob(points), (letter) => letter.charCodeAt(0) / 255);
  return Array.from({ length: values.length / 5 }, (_, place) =>
    values.slice(5 * place, 5 * place + 5),
  );
}

// A known animal is compared with a photo that is in question. They keep their order in the row.
function pairWith(row, photo) {
  if (row.candidates) return [row, photo];
  const others = row.photos.filter((one) => one !== photo);
  const beside =
    (photo.example && !photo.key && others.find((one) => one.key)) ||
    others.find((one) => one.example);
  return row.photos.filter((one) => one === photo || one === beside);
}

async function lookCloser() {
  const row = state.rows[state.row];
  const photo = row && photosOf(row)[state.photo];
  if (!photo) return closer.close();
  const pair = pairWith(row, photo);
  const sources = pair.map((one) => address((one === row && photo.turned) || one.picture));
  const marks = typeof photo.points === "string" && (() => unpacked(photo.points));
  const keepView = closer.open && row === compared;
  compared = row;
  sight.restart();
  if (!(await comparison.show(sources, marks, { keepView }))) return;
  sight.restart();
  find("#closer h2").textContent = row.title ?? `Is this ${photo.label}?`;
  fill(find("#captions"), pair.map(caption));
  if (!closer.open) closer.showModal();
  hooks.onMove();
}

const turnPage = (pages) => moveTo(firstOfPage() + pages * ROWS_PER_PAGE, 0);
const KEYS = {
  ArrowDown: () => moveTo(state.row + 1, 0),
  ArrowUp: () => moveTo(state.row - 1, 0),
  ArrowRight: () => moveTo(state.row, state.photo + 1),
  ArrowLeft: () => moveTo(state.row, state.photo - 1),
  PageDown: () => turnPage(1),
  PageUp: () => turnPage(-1),
  Home: () => moveTo(0, 0),
  End: () => moveTo(Infinity, 0),
  Enter: () => (closer.open ? closer.close() : lookCloser()),
};

document.addEventListener("keydown", (event) => {
  if (event.target.id === "search" && event.key === "ArrowDown") {
    event.preventDefault();
    event.target.blur();
    return moveTo(state.row, 0);
  }
  const key = shortcut(event);
  const action = KEYS[key] ?? (closer.open && comparison.keys[key]);
  if (!action || (key === "Enter" && event.target.matches("button, summary") && !closer.open))
    return;
  event.preventDefault();
  if (!closer.open) event.target.blur?.();
  action();
});
for (const one of document.querySelectorAll("[data-kind]")) {
  one.onclick = () => {
    one.blur();
    filter(one.dataset.kind);
  };
}
find("#search").oninput = () => filter();
find("#previous").onclick = () => turnPage(-1);
find("#next").onclick = () => turnPage(1);
find("#captions").before(comparison.element);
closer.onclose = () => hooks.onMove();
addEventListener("scroll", followScrolling);
history.scrollRestoration = "manual";
drawPage();

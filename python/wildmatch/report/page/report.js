"use strict";
// Users' text reaches the page only as text nodes. Only one page of rows exists at a time.
const data = JSON.parse(document.getElementById("data").textContent);
const ROWS_PER_PAGE = 20;
const PHOTOS_AT_FIRST = 12;
const GAP = 12;
const everyRow = data.queries.length ? data.queries : data.sheets;
const state = { rows: everyRow, kind: "", row: 0, photo: 0 };
const find = (selector) => document.querySelector(selector);
// review.js adds to these two.
const FILTERS = { "": () => true };
let badgeOf = () => null;
const closer = find("#closer");

const photosOf = (row) => row.candidates ?? row.photos;
const address = (picture) => `${data.folder}/${picture}`;
const firstOfPage = () => state.row - (state.row % ROWS_PER_PAGE);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS(find("svg").namespaceURI, tag);
  for (const name in attributes) made.setAttribute(name, attributes[name]);
  return made;
}

function figure(photo, className) {
  const picture = photo.picture
    ? element("img", { src: address(photo.picture), alt: photo.path, onerror: noteLostPictures })
    : element("div", { className: "missing" }, "Cannot be read");
  const caption = element(
    "figcaption",
    {},
    photo.chance && element("span", { className: "chance" }, photo.chance),
    element("strong", {}, photo.label),
    photo.right && element("span", { className: "right" }, " ✓ right"),
    photo.kind === "wrong" && element("span", { className: "wrong" }, " ✗ missed"),
    photo.chance?.endsWith("%") && element("meter", { value: photo.share }),
    badgeOf(photo),
    element("small", { title: photo.path }, photo.path),
  );
  return element("figure", { className }, picture, caption);
}

function noteLostPictures() {
  find("#lost").hidden = false;
}

function section(row, index) {
  const photos = photosOf(row);
  const shown = row.expanded ? photos : photos.slice(0, PHOTOS_AT_FIRST);
  const figures = shown.map((photo, place) => {
    const made = figure(photo, photo.example ? "choice example" : "choice");
    made.onclick = () => {
      moveTo(index, place);
      lookCloser();
    };
    return made;
  });
  if (row.candidates) {
    const none = !photos.length && element("p", {}, "Nothing in the catalogue looks like this photo.");
    const all = element("div", { className: "photos" }, figure(row, "asked"), ...figures, none);
    return element("section", { className: "query" }, all);
  }
  const expand = () => {
    row.expanded = true;
    drawPage();
  };
  return element(
    "section",
    {},
    element("h2", {}, row.title),
    element("p", { className: "note" }, row.note),
    element("div", { className: "photos" }, ...figures),
    shown.length < photos.length && element("button", { onclick: expand }, "Show the rest"),
  );
}

function drawPage() {
  const first = firstOfPage();
  const rows = state.rows.slice(first, first + ROWS_PER_PAGE);
  const last = first + rows.length;
  find("#rows").replaceChildren(...rows.map((row, place) => section(row, first + place)));
  find("#position").textContent = rows.length
    ? `${first + 1}–${last} of ${state.rows.length.toLocaleString("en")}`
    : "Nothing found";
  find("#previous").disabled = first === 0;
  find("#next").disabled = last >= state.rows.length;
  markCurrent();
}

function markCurrent() {
  find(".current")?.classList.remove("current");
  find(".chosen")?.classList.remove("chosen");
  const current = find("#rows").children[state.row - firstOfPage()];
  current?.classList.add("current");
  current?.querySelectorAll(".choice")[state.photo]?.classList.add("chosen");
  return current;
}

function moveTo(index, photo) {
  if (!state.rows.length) return;
  const within = (value, count) => Math.max(0, Math.min(value, count - 1));
  const before = firstOfPage();
  state.row = within(index, state.rows.length);
  const row = state.rows[state.row];
  state.photo = within(photo, photosOf(row).length);
  const opens = state.photo >= PHOTOS_AT_FIRST && !row.expanded;
  row.expanded ||= opens;
  if (opens || before !== firstOfPage()) drawPage();
  markCurrent().scrollIntoView({ block: "nearest" });
  if (closer.open) lookCloser();
}

function filter() {
  const text = find("#search").value.trim().toLowerCase();
  const words = (one) => `${one.title ?? ""} ${one.label ?? ""} ${one.path ?? ""}`.toLowerCase();
  const hasText = (row) => !text || [row, ...photosOf(row)].some((one) => words(one).includes(text));
  const isOfKind = FILTERS[state.kind] ?? ((row) => row.kind === state.kind);
  const rows = everyRow.filter((row) => isOfKind(row) && hasText(row));
  Object.assign(state, { rows, row: 0, photo: 0 });
  drawPage();
}

function matchedMarks(points, shift) {
  const bytes = Uint8Array.from(atob(points ?? ""), (letter) => letter.charCodeAt(0));
  const group = shape("g", {});
  for (let at = 0; at < bytes.length; at += 5) {
    const [x1, y1, x, y2] = Array.from(bytes.slice(at, at + 4), (step) => step * data.pointStep);
    const match = shape("g", { opacity: 0.25 + (0.75 * bytes[at + 4]) / 255 });
    match.append(
      shape("line", { x1, y1, x2: x + shift, y2 }),
      shape("circle", { cx: x1, cy: y1, r: 4 }),
      shape("circle", { cx: x + shift, cy: y2, r: 4 }),
    );
    group.append(match);
  }
  return group;
}

async function lookCloser() {
  const row = state.rows[state.row];
  const photo = row && photosOf(row)[state.photo];
  if (!photo) return closer.close();
  const others = row.candidates ? [row] : row.photos.filter((one) => one !== photo);
  const beside = (photo.example && others.find((one) => one.key)) || others[0];
  const pair = row.candidates || beside?.example || (beside && photo.example) ? [beside, photo] : [photo];
  const pictures = pair.map((one) => (one === row && photo.turned) || one.picture).filter(Boolean);
  const images = pictures.map((picture) => element("img", { src: address(picture) }));
  await Promise.allSettled(images.map((image) => image.decode()));
  if (photo !== photosOf(state.rows[state.row])[state.photo]) return; // The user has moved on.

  let x = 0;
  const parts = images.map(({ src, naturalWidth: width, naturalHeight: height }) => {
    x += width + GAP;
    return shape("image", { href: src, x: x - width - GAP, width, height });
  });
  const hasPoints = typeof photo.points === "string" && images.length === 2;
  const drawn = hasPoints && find("#marks input").checked;
  if (drawn) parts.push(matchedMarks(photo.points, images[0].naturalWidth + GAP));
  const height = Math.max(1, ...images.map((image) => image.naturalHeight));
  find("svg").setAttribute("viewBox", `0 0 ${Math.max(1, x - GAP)} ${height}`);
  find("svg").replaceChildren(...parts);
  find("#marks").hidden = !hasPoints;
  find("#closer h2").textContent = row.title ?? `Is this ${photo.label}? ${photo.chance}`;
  const advice = photo.points
    ? " A true match has many bright lines, nearly parallel, between the same marks on the coat."
    : " No marks match.";
  find("#closer p").textContent = `${pair.map((one) => one.path).join(" and ")}.${drawn ? advice : ""}`;
  if (!closer.open) closer.showModal();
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
  m: () => closer.open && find("#marks input").click(),
};

document.addEventListener("keydown", (event) => {
  const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.id === "search" && event.key !== "ArrowDown") return;
  if (event.key === "Enter" && event.target.matches("button, summary") && !closer.open) return;
  event.preventDefault();
  if (!closer.open) event.target.blur?.();
  action();
});
for (const button of document.querySelectorAll("[data-kind]")) {
  button.onclick = () => {
    find("[aria-pressed=true]").ariaPressed = "false";
    button.ariaPressed = "true";
    state.kind = button.dataset.kind;
    button.blur();
    filter();
  };
}
find("#search").oninput = filter;
find("#previous").onclick = () => turnPage(-1);
find("#next").onclick = () => turnPage(1);
find("#marks input").onchange = lookCloser;
drawPage();

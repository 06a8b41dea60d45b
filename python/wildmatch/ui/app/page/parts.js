// Pieces that several screens show.
import { ask, askName } from "shared/asking.js";
import { Comparison } from "shared/comparison.js";
import { button, element } from "shared/dom.js";
import { decide, get } from "./study.js";
import { loadInTurn } from "./loading.js";

export const pictureOf = (photo, size) => `pictures/${photo.id}/${size}?v=${photo.version}`;
export const marksOf =
  (photo, other, size = "large") =>
  () =>
    get(`marks/${photo.id}/${other.id}`, { size });
export const angleOf = (photo, other) => get(`turn/${photo.id}/${other.id}`).catch(() => 0);
export function plot(name, alt, width, height, query = {}) {
  const src = `plots/${name}?${new URLSearchParams({ ...query, at: Date.now() })}`;
  return element("img", { className: "plot", src, alt, width, height });
}
// A long name gives way, and the percentage does not.
export const candidateLabel = (name, probability) => [
  element("span", { className: "name", title: name }, name),
  probability !== null && element("span", { className: "chance" }, ` · ${chance(probability)}`),
];
export const linkTo = (id, name) => element("a", { href: `#individual/${id}` }, name);
export const dayOf = (date) => new Date(`${date.slice(0, 10)}T12:00`);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const size = (bytes) =>
  bytes < 1e6
    ? `${Math.ceil(bytes / 1e3)} kB`
    : `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;

// Never 0% or 100%, which no calibration can promise.
export function chance(probability) {
  if (probability === null) return "";
  return probability < 0.01 ? "under 1%" : `${Math.round(100 * Math.min(probability, 0.99))}%`;
}

export function when(date) {
  if (!date) return "";
  const day = dayOf(date).toLocaleDateString("en-GB", {
    day: "numeric",
    month: "short",
    year: "numeric",
  });
  return date.length > 10 ? `${day}, ${date.slice(11, 16)}` : day;
}

export function whenAndWhere(photo) {
  const flank = photo.flank && `${photo.flank} flank`;
  return joined(when(photo.date), photo.station, flank) || photo.path;
}

export function thumbnail(photo, properties = {}) {
  const title = photo.path ? joined(when(photo.date), photo.station, photo.path) : "";
  const image = element("img", {
    className: "thumbnail",
    alt: "",
    title,
    draggable: false,
    ...properties,
  });
  return loadInTurn(image, pictureOf(photo, "small"));
}

export const chooseName = (title, options) => askName({ title, names: get("names"), ...options });

// One or two photos, large.
export function enlarge(photos, title) {
  const comparison = new Comparison();
  comparison.show(
    photos.map((one) => pictureOf(one, "large")),
    photos[1] && marksOf(...photos),
    { angle: photos[1] && angleOf(...photos) },
  );
  const onKey = (event) =>
    event.ctrlKey || event.metaKey || comparison.keys[event.key.toLowerCase()]?.();
  const captions = photos.map((one) => element("p", {}, one.path ? whenAndWhere(one) : ""));
  document.addEventListener("keydown", onKey);
  const shown = ask(
    title,
    () => [comparison.element, element("div", { className: "halves" }, captions)],
    "large",
  );
  return shown.then(() => document.removeEventListener("keydown", onKey));
}

export function historyTable(lines) {
  const row = (line) => {
    const pictures = line.photos.map((photo) =>
      thumbnail(photo, { onclick: () => enlarge(line.photos, line.text) }),
    );
    const undo = () => decide("undo", { decision: line.undoneBy ?? line.id });
    const cells = [
      when(line.time),
      line.who,
      pictures,
      line.text,
      // An undo is taken back in the row of what it undid.
      line.action !== "undo" &&
        line.isUndone === Boolean(line.undoneBy) &&
        button(line.undoneBy ? "Restore" : "Undo", undo),
    ];
    return element(
      "tr",
      { className: line.isUndone ? "undone" : "" },
      cells.map((cell) => element("td", {}, cell)),
    );
  };
  return element("table", { className: "history" }, lines.map(row));
}

export const note = (...words) => element("p", { className: "note" }, ...words);
export const warning = (...words) => element("p", { className: "warning" }, ...words);
export const notesIn = (notes) => notes.map((one) => (one.isWarning ? warning : note)(one.text));
export const table = (headers, rows, className = "plain") => {
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  return element(
    "table",
    { className },
    row("th", headers),
    rows.map((cells) => row("td", cells)),
  );
};
export const panel = (title, ...children) =>
  element("section", { className: "panel" }, element("h2", {}, title), ...children);
export const field = (label, input) =>
  element("label", { className: "field" }, element("span", {}, label), input);
export const menu = (choices, properties) =>
  Object.assign(
    element(
      "select",
      {},
      choices.map(([value, label]) => element("option", { value }, label)),
    ),
    properties,
  );

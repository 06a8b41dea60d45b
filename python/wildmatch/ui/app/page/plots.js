// The app's three plots.
import { counted, number, shape } from "shared/dom.js";
import { dayOf, when } from "./parts.js";

const [WIDE, NARROW] = [560, 380];
const scale = (least, most, from, to) => (value) =>
  most === least ? (from + to) / 2 : from + ((value - least) / (most - least)) * (to - from);
const text = (x, y, words, anchor = "middle") =>
  shape("text", { x, y, "text-anchor": anchor }, words);
const rule = (x1, y1, x2, y2) => shape("line", { class: "rule", x1, y1, x2, y2 });
const dot = (cx, cy, r, title, kind = "") =>
  shape("circle", { class: kind, cx, cy, r }, shape("title", {}, title));
const plot = (label, [width, height], ...parts) =>
  shape(
    "svg",
    { class: "plot", role: "img", "aria-label": label, viewBox: `0 0 ${width} ${height}` },
    ...parts,
  );
const extent = (values) => [Math.min(...values), Math.max(...values)];

// 1, 2 or 5 times a power of ten, and at least this.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

function ticks(most) {
  const step = roundStep(most / 5);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, place) => place * step);
}

// `curve` has the encounters so far, the individuals so far, and the session.
export function discoveryCurve(curve) {
  const [across, up] = [0, 1].map((axis) => ticks(curve.at(-1)[axis]));
  const [x, y] = [scale(0, across.at(-1), 56, WIDE - 24), scale(0, up.at(-1), 222, 24)];
  const starts = curve.filter(
    (point, place) => point[2] && curve.findIndex((one) => one[2] === point[2]) === place,
  );
  return plot(
    "Individuals against encounters",
    [WIDE, 270],
    up.flatMap((value) => [
      rule(x(0), y(value), WIDE - 24, y(value)),
      text(x(0) - 8, y(value) + 4, number(value), "end"),
    ]),
    across.map((value) => text(x(value), 242, number(value))),
    starts.flatMap(([at, , session]) => [
      rule(x(at - 1), 8, x(at - 1), y(0)),
      text(x(at - 1) + 4, 16, session, "start"),
    ]),
    shape("polyline", {
      points: [[0, 0], ...curve].map(([at, count]) => [x(at), y(count)]).join(" "),
    }),
    text(WIDE / 2, 264, "Confirmed encounters, in order of time"),
    shape("g", { transform: "rotate(-90)" }, text(-123, 12, "Individuals")),
  );
}

// A row for each station, and a dot for each day.
export function timeline(photos) {
  const days = [
    ...new Map(photos.map((one) => [`${one.date.slice(0, 10)} ${one.station}`, one])).values(),
  ];
  const stations = [...new Set(days.map((one) => one.station))].sort();
  const [first, last] = extent(days.map((one) => +dayOf(one.date)));
  const [left, step] = [stations.some(Boolean) ? 90 : 52, stations.length > 12 ? 15 : 24];
  const [x, y] = [
    scale(first, last, left, NARROW - 52),
    (station) => 14 + step * stations.indexOf(station),
  ];
  const dates = new Set(
    [0, 1, 2].map((half) => first + Math.round(((last - first) * half) / 2 / 864e5) * 864e5),
  );
  const height = step * stations.length + 34;
  return plot(
    "When it was seen",
    [NARROW, height],
    stations.flatMap((name) => [
      rule(left, y(name), NARROW - 52, y(name)),
      text(left - 14, y(name) + 4, name.slice(0, 10), "end"),
    ]),
    [...dates].map((date) =>
      text(x(date), height - 8, when(new Date(date).toLocaleDateString("sv"))),
    ),
    days.map((one) => dot(x(+dayOf(one.date)), y(one.station), 6, when(one.date))),
  );
}

// `places` has every station's x and y in metres, and `visits` the encounters at some.
export function stationMap(places, visits) {
  const spans = [0, 1].map((axis) => extent(Object.values(places).map((place) => place[axis])));
  const sizes = spans.map(([least, most]) => Math.max(most - least, 1));
  const perMetre = Math.min((NARROW - 60) / sizes[0], 220 / sizes[1]);
  const offset = (name, axis) => (places[name][axis] - spans[axis][0] - sizes[axis] / 2) * perMetre;
  const at = (name) => [NARROW / 2 + offset(name, 0), 150 - offset(name, 1)];
  const seen = [...visits].filter(([name]) => Object.hasOwn(places, name));
  const radius = (count) => Math.min(5 + 2 * Math.sqrt(count), 16);
  const bar = roundStep(50 / perMetre);
  return plot(
    "Where it was seen",
    [NARROW, 310],
    Object.keys(places).map((name) => dot(...at(name), 3, name, "unvisited")),
    seen.map(([name, count]) =>
      dot(...at(name), radius(count), `${name}: ${counted(count, "encounter")}`),
    ),
    seen.map(([name, count]) => text(at(name)[0], at(name)[1] - radius(count) - 4, name)),
    shape("polyline", { class: "scale", points: [10, 298, 10 + bar * perMetre, 298].join(" ") }),
    text(18 + bar * perMetre, 302, bar < 1000 ? `${bar} m` : `${bar / 1000} km`, "start"),
  );
}

// All individuals, to search and sort.
import { counted, element, fill } from "shared/dom.js";
import { finder } from "shared/spelling.js";
import { inTab, inVisit } from "./kept.js";
import { joined, menu, thumbnail, when } from "./parts.js";
import { get } from "./study.js";

const AT_A_TIME = 36;
const natural = new Intl.Collator("en", { numeric: true }).compare;
const ORDERS = {
  Name: (one, other) => natural(one.name, other.name),
  "Last seen": (one, other) => natural(other.last, one.last),
  "First seen": (one, other) => natural(one.first || "z", other.first || "z"),
  "Most encounters": (one, other) => other.encounters - one.encounters,
  "Fewest encounters": (one, other) => one.encounters - other.encounters,
};
const SEXES = { f: "female", m: "male" };
const textsOf = (one) =>
  [
    one.name,
    ...one.aliases,
    one.sex,
    SEXES[one.sex.toLowerCase()],
    one.notes,
    ...one.stations,
  ].filter(Boolean);

function card(one) {
  const sides = one.sides.length === 1 && one.sides[0] && `${one.sides[0]} flank only`;
  return element(
    "a",
    { className: "card", href: `#individual/${one.id}` },
    thumbnail(one.cover),
    element("strong", {}, one.name),
    element("small", {}, joined(one.sex, counted(one.encounters, "encounter"), sides)),
    element("small", {}, one.last && `Last seen ${when(one.last)}`),
  );
}

export async function catalogue() {
  const load = async () => (await get("individuals")).sort(ORDERS.Name);
  let everyone = await load();
  const visit = inVisit();
  const usual = inTab.get("catalogue", { text: "", order: "Name", session: "" });
  const wanted = visit.get("wanted", usual);
  const grid = element("div", { className: "cards" });
  const tally = element("span", { className: "note", ariaLive: "polite" });
  const end = element("p", { className: "note" });
  let found = [];

  function showMore(count = AT_A_TIME) {
    grid.append(...found.slice(grid.children.length, grid.children.length + count).map(card));
    visit.set("cards", Math.max(grid.children.length, AT_A_TIME));
  }

  const nearEnd = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && showMore(), {
    rootMargin: "600px",
  });
  nearEnd.observe(end);

  function update(change, count) {
    visit.set("wanted", Object.assign(wanted, change));
    inTab.set("catalogue", wanted);
    const holds = finder(wanted.text);
    const fits = (one) =>
      textsOf(one).some(holds) && (!wanted.session || one.sessions.includes(wanted.session));
    found = everyone.filter(fits).sort(ORDERS[wanted.order]);
    fill(grid);
    showMore(count);
    tally.textContent = counted(found.length, "confirmed individual");
    end.textContent = everyone.length ? "" : "Individuals appear here as you confirm them.";
  }

  const on = (name) => ({
    value: wanted[name],
    oninput: (event) => update({ [name]: event.target.value }),
  });
  const sessions = [...new Set(everyone.flatMap((one) => one.sessions))].sort(natural);
  const tools = [
    element("input", {
      type: "search",
      placeholder: "Name, alias, sex, note or station",
      ariaLabel: "Search",
      ...on("text"),
    }),
    menu(
      Object.keys(ORDERS).map((name) => [name, `Sort: ${name.toLowerCase()}`]),
      { ariaLabel: "Sort", ...on("order") },
    ),
    sessions.length > 0 &&
      menu([["", "All sessions"], ...sessions.map((name) => [name, name])], {
        ariaLabel: "Session",
        ...on("session"),
      }),
  ];
  update(sessions.includes(wanted.session) ? {} : { session: "" }, visit.get("cards"));
  return {
    async follow() {
      everyone = await load();
      update({}, visit.get("cards"));
    },
    element: element(
      "div",
      { className: "page" },
      element("div", { className: "bar" }, tools, tally),
      grid,
      end,
    ),
  };
}

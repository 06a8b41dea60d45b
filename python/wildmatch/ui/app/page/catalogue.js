// All individuals, to search and sort.
import { counted, element, fill } from "shared/dom.js";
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
const wanted = { text: "", order: "Name", session: "" }; // It lasts while an individual is visited.
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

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
  const everyone = (await get("individuals")).sort(ORDERS.Name);
  const words = new Map(
    everyone.map((one) => [
      one,
      plain([one.name, ...one.aliases, one.sex, one.notes, ...one.stations].join("\n")),
    ]),
  );
  const grid = element("div", { className: "cards" });
  const tally = element("span", { className: "note", ariaLive: "polite" });
  const end = element("p", { className: "note" });
  let found = [];

  const showMore = () =>
    grid.append(...found.slice(grid.children.length, grid.children.length + AT_A_TIME).map(card));
  const nearEnd = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && showMore(), {
    rootMargin: "600px",
  });
  nearEnd.observe(end);

  function update(change) {
    Object.assign(wanted, change);
    const fits = (one) =>
      words.get(one).includes(plain(wanted.text.trim())) &&
      (!wanted.session || one.sessions.includes(wanted.session));
    found = everyone.filter(fits).sort(ORDERS[wanted.order]);
    fill(grid);
    showMore();
    tally.textContent = counted(found.length, "confirmed individual");
  }

  const on = (name) => ({
    value: wanted[name],
    oninput: (event) => update({ [name]: event.target.value }),
  });
  const sessions = [...new Set(everyone.flatMap((one) => one.sessions))].sort(natural);
  const tools = [
    element("input", {
      type: "search",
      placeholder: "Name, alias, note or station",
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
  update();
  end.textContent = everyone.length ? "" : "Individuals appear here as you confirm them in Review.";
  return {
    element: element(
      "div",
      { className: "page" },
      element("div", { className: "bar" }, tools, tally),
      grid,
      end,
    ),
  };
}

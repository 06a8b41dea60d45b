// For the screens that read a file: its parts with their uses, and the settings that change those.
import { element } from "shared/dom.js";
import { field, menu, table } from "./parts.js";
import { post } from "./study.js";

export const DATES = [
  ["", "As the column shows"],
  ["day", "Day first: 31/12/21"],
  ["month", "Month first: 12/31/21"],
  ["year", "Year first: 21/12/31"],
];

// `wanted` is what the user has chosen. Only the answer to its latest state is drawn.
export class Reading {
  #asked = 0;

  constructor({ address, wanted, place, draw }) {
    Object.assign(this, { address, wanted, place, draw });
  }

  async refresh() {
    const own = ++this.#asked;
    this.place.ariaBusy = true;
    const found = await post(this.address, this.wanted).catch((error) => ({
      problem: error.message,
    }));
    if (own !== this.#asked) return;
    const focused = document.activeElement.ariaLabel;
    this.draw(found);
    for (const one of this.place.querySelectorAll(".uses select"))
      if (one.ariaLabel === focused) one.focus();
    this.place.ariaBusy = false;
  }

  // A field for one of the `wanted`. Unless it is `quiet`, the file is then read again.
  setting(label, name, control, { quiet = false, as = field } = {}) {
    control.name = name;
    control.value = this.wanted[name] ?? control.value;
    control.onchange = () => {
      this.wanted[name] = control.value;
      if (!quiet) this.refresh();
    };
    return as(label, control);
  }

  // `chosen` is the record of `wanted` that has their uses, by `keyOf` each.
  uses(heading, parts, choices, chosen, keyOf = (part) => part.name) {
    const row = (part, place) => {
      const key = keyOf(part, place);
      const onchange = ({ target: { value } }) => {
        const mayRepeat = value === "unused" || value.startsWith("failure");
        parts.forEach((other, at) => {
          if (other !== part && other.use === value && !mayRepeat)
            chosen[keyOf(other, at)] = "unused";
        });
        chosen[key] = value;
        this.refresh();
      };
      const own =
        part.use in choices ? [] : [[part.use, part.use.replaceAll("_", " ") || "Choose…"]];
      const properties = {
        value: part.use,
        ariaLabel: part.name,
        ariaInvalid: !part.use,
        onchange,
      };
      return [part.name, part.examples, menu([...own, ...Object.entries(choices)], properties)];
    };
    return parts?.length > 0 && table([heading, "Such as", "Holds"], parts.map(row), "plain uses");
  }

  sheets(names = []) {
    const box = (name) => {
      const onchange = ({ target }) => {
        const others = this.wanted.without.filter((one) => one !== name);
        this.wanted.without = target.checked ? others : [...others, name];
        this.refresh();
      };
      const checked = !this.wanted.without.includes(name);
      return element("label", {}, element("input", { type: "checkbox", checked, onchange }), name);
    };
    return names.length > 0 && element("div", { className: "bar" }, "Sheets:", names.map(box));
  }
}

// Small dialogs. Each gives a promise of the answer, which is null if it is cancelled.
import { button, element, fill } from "shared/dom.js";

const SUGGESTIONS = 8;
const folded = (name) => name.normalize("NFC").toLowerCase();
const lettersOf = (name) =>
  name
    .normalize("NFD")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");

// `content` gets the function that closes the dialog with an answer, and gives its parts.
export function ask(title, content, className = "") {
  return new Promise((resolve) => {
    const dialog = element("dialog", { className: `asking ${className}`, ariaLabel: title });
    const answer = (value) => {
      dialog.remove();
      resolve(value);
    };
    dialog.onclose = () => answer(null);
    const cancel = button("Cancel", () => answer(null), { className: "cancel" });
    fill(dialog, element("h2", {}, title), content(answer), cancel);
    document.body.append(dialog);
    dialog.showModal();
  });
}

// The answer is the place of the chosen label.
export function choose(title, text, labels) {
  return ask(title, (answer) => [
    element("p", {}, text),
    ...labels.map((label, place) =>
      button(label, () => answer(place), { className: place ? "" : "main" }),
    ),
  ]);
}

// One letter more, fewer, changed or swapped.
function isSlip(typed, name) {
  let start = 0;
  while (start < typed.length && typed[start] === name[start]) start++;
  const [own, theirs] = [typed.slice(start), name.slice(start)];
  const swapped = own.slice(1, 2) + own.slice(0, 1) + own.slice(2);
  return [own.slice(1), swapped].includes(theirs) || [own, own.slice(1)].includes(theirs.slice(1));
}

function meantBy(typed, known) {
  const tests = [
    (one) => one.name === typed,
    (one) => folded(one.name) === folded(typed),
    (one) => one.aliases?.some((alias) => folded(alias) === folded(typed)),
  ];
  return tests.map((test) => known.filter(test)).find((found) => found.length) ?? [];
}

// `known` has a `name` and `aliases` for each individual, and `nameless` the words that name nobody.
// The answer has the `name` as the catalogue spells it, and `isKnown`.
export function askName({ title, known, nameless, mustExist = false, fresh = "a new individual" }) {
  return ask(title, (answer) => {
    const input = element("input", { ariaLabel: "Name", autocomplete: "off", spellcheck: false });
    const verdict = element("p", { className: "verdict", ariaLive: "polite" });
    const list = element("div", { className: "suggestions" });
    let onEnter;

    function update() {
      const name = input.value.trim().normalize("NFC");
      const letters = lettersOf(name);
      const meant = meantBy(name, known);
      const slips = letters ? known.filter((one) => isSlip(letters, lettersOf(one.name))) : [];
      const holds = (one) =>
        [one.name, ...(one.aliases ?? [])].some((n) => folded(n).includes(folded(name)));
      const offered = [...new Set([...meant, ...known.filter(holds), ...slips])].slice(
        0,
        SUGGESTIONS,
      );
      fill(
        list,
        offered.map((one) => button(one.name, () => answer({ name: one.name, isKnown: true }))),
      );
      const say = (text, action) => {
        verdict.textContent = text;
        onEnter = action;
      };
      const create = () => answer({ name, isKnown: false });
      if (!name) say("Type a name, or choose one.");
      else if (meant.length > 1) say("Several animals have that name. Choose one.");
      else if (meant.length)
        say(`This is ${meant[0].name}.`, () => answer({ name: meant[0].name, isKnown: true }));
      else if (nameless.includes(folded(name))) say(`“${name}” names no animal.`);
      else if (mustExist) say(`No individual is called ${name}.`);
      else {
        const doubt = () =>
          say(`Did you mean ${slips[0].name}? To use ${name}, press Enter again.`, create);
        say(
          `${name} is not in the catalogue, and will be ${fresh}.`,
          slips.length ? doubt : create,
        );
      }
    }

    function onsubmit(event) {
      event.preventDefault();
      onEnter?.();
    }

    input.oninput = update;
    update();
    return [
      element("form", { onsubmit }, input, element("button", { className: "main" }, "OK")),
      verdict,
      list,
    ];
  });
}

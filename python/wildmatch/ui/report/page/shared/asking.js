// Small dialogs. Each gives a promise of the answer, which is null if it is cancelled.
import { button, element, fill } from "shared/dom.js";
import { deliberate, Sight } from "shared/sight.js";
import { finder, folded, isSlip, keyOf } from "shared/spelling.js";

const SUGGESTIONS = 8;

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
      deliberate(label, () => answer(place), { className: place ? "" : "main" }),
    ),
  ]);
}

const namesOf = (one) => [one.name, ...(one.aliases ?? [])];

function meantBy(typed, known) {
  const tests = [
    (one) => one.name === typed,
    (one) => folded(one.name) === folded(typed),
    (one) => namesOf(one).some((name) => folded(name) === folded(typed)),
  ];
  return tests.map((test) => known.filter(test)).find((found) => found.length) ?? [];
}

// `names` has, or promises, the `known` individuals with a `name` and `aliases`, and the `nameless`
// words. The dialog opens at once, so that no letter of a name is taken for a key.
// The answer has the `name` as the catalogue spells it, and `isKnown`.
export function askName({ title, names, mustExist = false, fresh = "a new individual" }) {
  return ask(title, (answer) => {
    const input = element("input", { ariaLabel: "Name", autocomplete: "off", spellcheck: false });
    const verdict = element("p", { className: "verdict", ariaLive: "polite" });
    const list = element("div", { className: "suggestions" });
    let onEnter;

    function say(text, action) {
      verdict.textContent = text;
      onEnter = action;
    }

    function update({ known, nameless }) {
      const name = input.value.trim().normalize("NFC");
      const [key, holds, exact] = [keyOf(name), finder(name), meantBy(name, known)];
      const having = (test) => known.filter((one) => namesOf(one).some(test));
      const meant = exact.length || !key ? exact : having((other) => keyOf(other) === key);
      const whole = having((other) => ` ${keyOf(other)} `.includes(` ${key} `));
      const slips = having((other) => isSlip(name, other));
      const near = [...new Set([...meant, ...whole, ...having(holds), ...slips])];
      const take = (one) => () => answer({ name: one.name, isKnown: true });
      const create = () => answer({ name, isKnown: false });
      const mayCreate = name && !exact.length && !mustExist && !nameless.includes(folded(name));
      fill(
        list,
        near.slice(0, SUGGESTIONS).map((one) => button(one.name, take(one))),
        mayCreate && meant.length > 0 && button(`No, ${name} is ${fresh}`, create),
      );
      function doubt() {
        const sight = new Sight();
        sight.restart();
        const words = `Did you mean ${near[0].name}? Choose it below, or press Enter again to use ${name}.`;
        say(words, () => sight.allows() && create());
      }

      if (!name) say("Type a name, or choose one.");
      else if (meant.length > 1) say("Several animals have that name. Choose one.");
      else if (meant.length) say(`This is ${meant[0].name}.`, take(meant[0]));
      else if (nameless.includes(folded(name))) say(`“${name}” names no animal.`);
      else if (mustExist) say(`No individual is called ${name}.`);
      else
        say(`${name} is not in the catalogue, and will be ${fresh}.`, near.length ? doubt : create);
    }

    const loaded = Promise.resolve(names);
    const refresh = () => loaded.then(update, (error) => say(error.message));
    function onsubmit(event) {
      event.preventDefault();
      loaded.then(() => onEnter?.());
    }

    input.oninput = refresh;
    refresh();
    return [
      element("form", { onsubmit }, input, element("button", { className: "main" }, "OK")),
      verdict,
      list,
    ];
  });
}

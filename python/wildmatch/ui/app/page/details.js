// An individual's details. Each is saved as it is left, and says so for as long as it is not.
import { button, element, fill } from "shared/dom.js";
import { inTab } from "./kept.js";
import { field, menu } from "./parts.js";
import { get, save, shownIn, STALE, toast } from "./study.js";

const asText = (value) => (Array.isArray(value) ? value.join("; ") : value);
const asList = (text) =>
  text
    .split(";")
    .map((name) => name.trim())
    .filter(Boolean);

function editor(one, label, name, input) {
  const key = `draft ${one.id} ${name}`;
  const notice = element("p", { className: "warning unsaved", role: "alert" });
  let was = one.details[name];
  let saving = Promise.resolve();

  function say(...words) {
    fill(notice, ...words);
    input.ariaInvalid = !(notice.hidden = !words.length);
  }

  function reset(value) {
    input.value = asText((was = value));
    inTab.set(key, null);
    say();
  }

  const keepDraft = () => inTab.set(key, { text: input.value, was });
  const stored = async () => (await get(`individuals/${one.id}`)).details[name];
  const discard = () => button("Discard", async () => reset(await stored()));

  async function send() {
    const text = input.value;
    if (text === asText(was)) return reset(was);
    const value = Array.isArray(was) ? asList(text) : text;
    const content = { name: one.name, [name]: value, was: { [name]: was }, ...shownIn(one) };
    try {
      const saved = await save("describe", content, { keepalive: true });
      was = saved.details[name];
      if (input.value === text) reset(was);
      else keepDraft();
      toast(`${saved.text}.`);
    } catch (error) {
      const theirs = error.status === STALE ? await stored() : was;
      if (asText(theirs) === asText(was)) {
        say(`Not saved. ${error.message} `, button("Try again", commit), discard());
      } else {
        const replace = () => {
          was = theirs;
          return commit();
        };
        const words = `Not saved. Another window has made this “${asText(theirs)}”. `;
        say(words, button("Replace that", replace), discard());
      }
      throw error;
    }
  }

  const commit = () => (saving = saving.then(send, send));
  const draft = inTab.get(key);
  reset(was);
  if (draft && draft.text.trim() !== input.value) {
    [input.value, was] = [draft.text, draft.was];
    keepDraft();
    say("Not saved yet. ", button("Save", commit), discard());
  }
  Object.assign(input, { name, oninput: keepDraft, onchange: commit });
  return { parts: [field(label, input), notice], input, commit };
}

export function details(one) {
  const initials = one.sexes.map((sex) => sex[0].toUpperCase());
  const sexes = [...one.sexes, ...["F", "M"].filter((sex) => !initials.includes(sex))].sort();
  const line = (placeholder) => element("input", { placeholder });
  const editors = [
    ["Sex", "sex", menu([["", "Not known"], ...sexes.map((sex) => [sex, sex])])],
    ["Aliases", "aliases", line("Parted by semicolons")],
    ["Age class", "age_class", line("Such as cub or adult")],
    ["Mother", "mother", line("Her name in the catalogue")],
    ["Born", "born", line("2019, 2019-05 or 2019-05-14")],
    ["Died", "died", line("")],
    ["Notes", "notes", element("textarea", { rows: 3 })],
  ].map((about) => editor(one, ...about));
  return {
    parts: editors.flatMap(({ parts }) => parts),
    leave: () => editors.find(({ input }) => input === document.activeElement)?.commit(),
  };
}

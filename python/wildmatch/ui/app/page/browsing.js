// Choosing a folder or a sheet on this computer. A browser's own dialog would not tell its path.
import { ask } from "shared/asking.js";
import { button, counted, element, fill } from "shared/dom.js";
import { inTab } from "./kept.js";
import { field } from "./parts.js";
import { post } from "./study.js";

// Gives a path, or null. `sheets` and `studies` may be true, or "only".
export function browse(title, { sheets = false, studies = false } = {}) {
  const content = (answer) => {
    const input = element("input", { ariaLabel: "Path", spellcheck: false });
    const [starts, about] = [element("div", { className: "bar" }), element("p")];
    const entries = element("div", { className: "entries" });
    const use = button("Use this folder", () => submit(true), { className: "main" });
    let asked = 0;

    const entry = (one, kind, action) =>
      button([one.name, element("small", {}, kind)], () => action(one.path));
    const folder = (one) =>
      entry(one, one.isStudy ? "study" : "folder", one.isStudy && studies ? answer : go);

    function draw(found) {
      input.value = found.path;
      inTab.set("folder", found.path);
      fill(
        starts,
        button("↑ Up", () => go(found.parent), { disabled: !found.parent }),
        Object.entries(found.starts).map(([name, path]) => button(name, () => go(path))),
      );
      fill(
        entries,
        found.folders.map(folder),
        sheets && found.sheets.map((one) => entry(one, "sheet", answer)),
      );
      entries.scrollTo(0, 0);
      about.className = "note";
      about.textContent = found.isCut
        ? "Not all is listed. Type the path of another."
        : `${counted(found.folders.length, "folder")} and ${counted(found.photos, "photo")} are directly in this folder.`;
      use.hidden = sheets === "only" || (studies === "only" && !found.isStudy);
    }

    async function go(path) {
      const own = ++asked;
      try {
        const found = await post("folder", { path });
        if (own === asked) draw(found);
        return found;
      } catch (error) {
        Object.assign(about, { className: "warning", textContent: error.message });
      }
    }

    // What is typed counts, whether or not Enter was pressed.
    async function submit(isFinal) {
      const found = await go(input.value);
      if (found?.file ? sheets : found && isFinal) answer(found.file ?? found.path);
    }

    function onsubmit(event) {
      event.preventDefault();
      submit(false);
    }

    go(inTab.get("folder", "")).then((found) => found ?? go(""));
    const form = element("form", { onsubmit }, input, element("button", {}, "Go"));
    return [form, starts, entries, about, use];
  };
  return ask(title, content, "browsing");
}

export function folderField(label, input) {
  async function choose() {
    const path = await browse(label);
    if (!path) return;
    input.value = path;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }
  const made = field(label, input);
  made.append(button("Choose…", choose));
  return made;
}

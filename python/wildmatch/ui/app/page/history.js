// Every decision, the latest first.
import { button, element, fill } from "shared/dom.js";
import { historyTable, panel } from "./parts.js";
import { announce, get } from "./study.js";

export async function decisions(before) {
  const { lines, hasMore } = await get("history", { before });
  const earlier =
    hasMore && button("Earlier", () => (location.hash = `history/${lines.at(-1).id}`));
  const about = element(
    "p",
    { className: "note" },
    "Any decision can be undone. Those that were made after it stay as they are.",
  );
  return {
    element: element(
      "div",
      { className: "page" },
      panel("History", about, historyTable(lines), earlier),
    ),
    // Rows that moved unasked would bring another Undo under the pointer.
    async follow() {
      if ((await get("history", { before })).lines[0]?.id === lines[0]?.id) return;
      fill(
        about,
        "There are newer decisions. ",
        button("Show them", () => announce("stale"), { className: "inline" }),
      );
    },
  };
}

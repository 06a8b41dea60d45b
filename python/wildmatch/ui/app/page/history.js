// Every decision, the latest first.
import { button, element } from "shared/dom.js";
import { historyTable, panel } from "./parts.js";
import { get } from "./study.js";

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
  };
}

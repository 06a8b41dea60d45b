// What the Review says above a question.
import { counted, number } from "shared/dom.js";
import { chance, joined } from "./parts.js";

// `encounters` is how many are decided at one look, or 0.
export function titleOf({ kind, name }, other, encounters) {
  const these = `these ${number(encounters)}`;
  if (kind === "new" || !other)
    return encounters ? `Are ${these} one new animal?` : "Is this a new animal?";
  if (kind === "check" && name) return `Is this really ${name}?`;
  if (!other.name) return "Are these the same animal?";
  if (name) return `Is ${name} the same animal as ${other.name}?`;
  if (encounters === 2) return `Are both ${other.name}?`;
  return encounters ? `Are ${these} all ${other.name}?` : `Is this ${other.name}?`;
}

export function adviceOn({ kind, dispute, isMatched, left, new: isNew }) {
  if (!isMatched) return "Not matched yet: see the Overview";
  const reasons = {
    check: "An earlier answer does not fit the photos",
    pair: "One animal may have two names",
    new: isNew !== null && `New: ${chance(isNew)}`,
  };
  return joined(dispute || reasons[kind], left > 0 && `About ${counted(left, "answer")} left`);
}

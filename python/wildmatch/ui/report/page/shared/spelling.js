// Finding names and words as people type them.

export const folded = (text) => text.normalize("NFC").toLowerCase();
const plain = (text) => folded(text.normalize("NFD").replace(/[\u0300-\u036f]/g, ""));
const wordsOf = (text) => text.match(/\d+|[\p{L}\p{M}]+/gu) ?? [];

// The same for "Cow 17" and "cow017", but not for "1-11" and "11-1".
export const keyOf = (text) =>
  wordsOf(folded(text))
    .map((word) => word.replace(/^0+\B/, ""))
    .join(" ");

// Gives a test of whether a text has what was typed, at the start of a word or as whole words and
// numbers. So "male" is not in "female", and "17" is in "cow017" but not in "cow117".
export function finder(typed) {
  const [start, key] = [plain(typed.trim()), keyOf(plain(typed))];
  const inWord = /^\d/.test(start) ? "\\d" : "\\p{Ll}";
  const escaped = start.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const pattern = new RegExp(
    /^[\d\p{Ll}]/u.test(start) ? `(?<!${inWord})${escaped}` : escaped,
    "u",
  );
  return (text) =>
    pattern.test(plain(text)) || (Boolean(key) && ` ${keyOf(plain(text))} `.includes(` ${key} `));
}

// One letter more, fewer, changed or swapped.
export function isSlip(...names) {
  const [typed, name] = names.map((one) => wordsOf(plain(one)).join(""));
  if (!typed) return false;
  let start = 0;
  while (start < typed.length && typed[start] === name[start]) start++;
  const [own, theirs] = [typed.slice(start), name.slice(start)];
  const swapped = own.slice(1, 2) + own.slice(0, 1) + own.slice(2);
  return [own.slice(1), swapped].includes(theirs) || [own, own.slice(1)].includes(theirs.slice(1));
}

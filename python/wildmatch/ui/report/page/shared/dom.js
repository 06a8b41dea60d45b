// Users' text reaches a page only through these, as text nodes and attribute values.

export const find = (selector) => document.querySelector(selector);
export const within = (value, least, most) => Math.max(least, Math.min(value, most));
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const present = (children) => children.flat().filter(Boolean);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) made.setAttribute(name, attributes[name]);
  made.append(...present(children));
  return made;
}

// The second half of a double click is no click: by then the page shows something else.
export function once(action) {
  return (event) => {
    if (event.detail) event.currentTarget.blur();
    if (event.detail < 2) action(event);
  };
}

export function button(label, action, { key, ...properties } = {}) {
  const hint = key && element("kbd", {}, key);
  return element("button", { type: "button", onclick: once(action), ...properties }, hint, label);
}

// The key that was pressed, or "" if it is meant for a field, a question or the browser.
export function shortcut(event) {
  const isTyped = event.target.matches?.(
    "input:not([type=range], [type=checkbox]), textarea, select",
  );
  if (isTyped || event.ctrlKey || event.metaKey || event.altKey || find(".asking[open]")) return "";
  if (/^Digit[1-9]$/.test(event.code)) return event.code.slice(5);
  return event.key.length === 1 ? event.key.toLowerCase() : event.key;
}

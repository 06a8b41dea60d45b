// What a tab keeps through a reload, and through Back and Forward.

function store(prefix) {
  const key = (name) => `${location.pathname} ${prefix} ${name}`;
  return {
    get: (name, otherwise) => JSON.parse(sessionStorage.getItem(key(name))) ?? otherwise,
    set(name, value) {
      try {
        sessionStorage.setItem(key(name), JSON.stringify(value));
      } catch {
        sessionStorage.removeItem(key(name)); // It is full. Nothing is better than something stale.
      }
    },
  };
}

export const inTab = store("tab");

// For the entry of the browser's history that is shown now.
export function inVisit() {
  if (!history.state) history.replaceState({ visit: crypto.randomUUID() }, "");
  return store(history.state.visit);
}

// Thumbnails are fetched a few at a time, as they come into sight. A browser has only six
// connections to the app, and a decision must never wait for one of them.
const AT_ONCE = 2;
const BLANK = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==";
const fetched = new Set();
const waiting = new Set();
let running = 0;

const sight = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes)
    waiting[isIntersecting ? "add" : "delete"](target);
  fetchMore();
});

function fetchMore() {
  for (const image of waiting) {
    if (running === AT_ONCE) return;
    waiting.delete(image);
    sight.unobserve(image);
    if (!image.isConnected) continue;
    running++;
    image.src = image.dataset.source;
    const done = () => {
      running--;
      fetchMore();
    };
    image
      .decode()
      .then(
        () => fetched.add(image.dataset.source),
        () => (image.alt = "No picture"),
      )
      .then(done);
  }
}

export function loadInTurn(image, source) {
  image.dataset.source = source;
  image.src = fetched.has(source) ? source : BLANK;
  if (!fetched.has(source)) sight.observe(image);
  return image;
}

// Opening and closing a tensor's panel. An open panel is one step of the history, so Back closes it.

const dialog = byId("detail");
const CLOSED = { point: "", seed: "", tensor: "" };
let opener = null; // the link that gets the focus back

function openFrom(link) {
  const target = new URLSearchParams(link.getAttribute("href").slice(1));
  const address = addressWith(Object.fromEntries(Object.keys(CLOSED).map((key) => [key, target.get(key)])));
  if (view().has("point") && dialog.open) {
    history.replaceState(history.state, "", address);
  } else {
    opener = link;
    history.pushState({ opened: true }, "", address);
  }
  follow();
}

async function showDetail(points) {
  const [address, wanted] = [location.hash, view()];
  const point = points.get(pointKey({ id: wanted.get("point"), seed: wanted.get("seed") ?? "0" }));
  if (!point) return dialog.close();
  const line = point.lines.find(({ tensor }) => tensor === (wanted.get("tensor") ?? "")) ?? point.lines[0];
  const details = await detailsOf(point);
  if (address !== location.hash) return; // the reader moved on while it unpacked
  const wasOpen = dialog.open;
  dialog.replaceChildren(detailPanel(line, details));
  if (!wasOpen) dialog.showModal();
  dialog.querySelector(wasOpen ? "[aria-current]" : "h2").focus();
  if (!opener?.isConnected) opener = linkTo(line);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-opens]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openFrom(link);
});

dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (dialog.open) return; // the event comes late, and another has been opened since
  if (view().has("point")) {
    if (history.state?.opened) history.back();
    else history.replaceState(null, "", addressWith(CLOSED));
  }
  (opener ?? filters.elements.q).focus();
  opener = null;
});

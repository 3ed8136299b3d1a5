// Building blocks. Results only ever reach the page as text nodes and attribute values, never as markup.

const SVG_NAMESPACE = document.querySelector("svg").namespaceURI;
const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

// Figures arrive rounded as the terminal prints them, and are shown as they come. Numbers only place them.
const toNumber = (figure) => (figure == null ? null : Number(figure.replace("inf", "Infinity")));
const whole = (count) => count.toLocaleString("en-US");
const pointName = ({ id, seed }) => (seed === "0" ? id : `${id} seed ${seed}`);
const pointKey = ({ id, seed }) => `${seed}:${id}`;

const badge = (status) => html("span", { class: `badge ${status}` }, status);
const heading = (title, note) => html("h3", {}, title, note && html("span", { class: "muted" }, note));

function gauge(tier) {
  if (!tier) return "–";
  const fill = tier.holds ? Math.min(toNumber(tier.strain), 1) : 1;
  const bar = html("i", { style: `--fill: ${100 * fill}%` });
  return html("span", { class: `gauge ${tier.holds ? "pass" : "fail"}` }, tier.text, bar);
}

// The first column names the row, and the others hold figures.
function figureTable(titles, rows) {
  const cell = (tag) => (content, column) =>
    html(column ? tag : "th", { class: column ? "number" : null }, content);
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, titles.map(cell("th")))),
    html(
      "tbody",
      {},
      rows.map((row) => html("tr", {}, row.map(cell("td")))),
    ),
  );
}

async function unpack(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

// The address holds the whole view, so a link or a reload brings it back.
const view = () => new URLSearchParams(location.hash.slice(1));

function addressWith(changes) {
  const next = view();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  return `#${next}`;
}

// The attributes of a link that opens a line's panel.
const opening = ({ point, tensor }) => ({
  href: addressWith({ point: point.id, seed: point.seed, tensor }),
  "data-opens": "",
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code); // all that is left to do where the clipboard is not allowed
  await navigator.clipboard?.writeText(code.textContent).then(
    () => (target.textContent = "Copied"),
    () => {},
  );
});

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

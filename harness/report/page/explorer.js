// The table of every tensor, with its filters, order and pages.

const PAGE_LINES = 100;
const STATUS_RANK = ["skip", "pass", "xfail", "warn", "fail", "error"];
const filters = byId("filters");
const fields = [...filters.elements].filter((field) => field.name);

const chunks = await Promise.all([...document.querySelectorAll("script.lines")].map(unpack));
const points = chunks.flatMap((members, chunk) =>
  members.map((point, place) => Object.assign(point, { chunk, place })),
);
const lines = points.flatMap((point) => point.lines.map((line) => Object.assign(line, { point })));

// A NaN sorts as the largest error, and an absent figure below every other.
const magnitude = (figure) => (figure === "nan" ? Infinity : (toNumber(figure) ?? -1));
const errorColumn = (name, title) => ({
  name,
  title,
  number: true,
  key: (line) => magnitude(line[name]),
  cell: (line) => scientific(line[name]),
});
const tierColumn = (name, title) => ({
  name,
  title,
  number: true,
  key: (line) => magnitude(line[name]?.strain),
  cell: (line) => gauge(line[name]),
});
const COLUMNS = [
  {
    name: "status",
    title: "Status",
    key: (line) => STATUS_RANK.indexOf(line.status),
    cell: (line) => badge(line.status),
  },
  {
    name: "point",
    title: "Point",
    text: true,
    key: (line) => line.point.id,
    cell: (line) => [
      html("a", { class: "mono", href: addressOf(line) }, pointName(line.point)),
      line.reason && html("span", { class: "brief" }, line.reason),
    ],
  },
  {
    name: "tensor",
    title: "Tensor",
    text: true,
    key: (line) => line.tensor,
    cell: (line) => html("code", {}, line.tensor),
  },
  errorColumn("eager", "vs eager"),
  errorColumn("host", "vs host"),
  ...(lines.some((line) => line.same_as) ? [errorColumn("same_as", "vs same_as")] : []),
  errorColumn("own", "Eager's own"),
  tierColumn("tier", "Mismatch / limit"),
  tierColumn("auto", "Auto / bound"),
];

function selected(wanted) {
  const words = (wanted.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [statuses, name, dtype, kind] = ["status", "case", "dtype", "kind"].map((field) => wanted.get(field));
  const allowed = statuses ? statuses.split(" ") : STATUS_RANK;
  const text = (line) => (line.searchable ??= `${line.point.id} ${line.tensor} ${line.reason}`.toLowerCase());
  return lines.filter(
    (line) =>
      allowed.includes(line.status) &&
      (!name || line.point.case === name) &&
      (!dtype || line.point.dtype === dtype) &&
      (!kind || Boolean(line.point.probe) === (kind === "probes")) &&
      words.every((word) => text(line).includes(word)),
  );
}

// `sort=host` ascends, and `sort=-host` descends.
function ordering(wanted) {
  const sort = wanted.get("sort") ?? "-status";
  const column = COLUMNS.find(({ name }) => name === sort.replace(/^-/, "")) ?? COLUMNS[0];
  return { column, descending: sort.startsWith("-") };
}

function sorted(shown, { column, descending }) {
  const ascending = column.text
    ? new Intl.Collator("en", { numeric: true }).compare
    : (a, b) => (a > b) - (a < b);
  return shown
    .map((line) => [column.key(line), line])
    .sort(([a], [b]) => (descending ? ascending(b, a) : ascending(a, b)))
    .map(([, line]) => line);
}

function headerCell(column, order) {
  const current = column === order.column;
  const button = html("button", { type: "button" }, column.title);
  const descend = current ? !order.descending : !column.text;
  button.onclick = () => change({ sort: (descend ? "-" : "") + column.name });
  const direction = order.descending ? "descending" : "ascending";
  return html(
    "th",
    { class: column.number ? "number" : null, "aria-sort": current ? direction : null },
    button,
  );
}

function tableRow(line) {
  const row = html(
    "tr",
    {},
    COLUMNS.map((column) => html("td", { class: column.number ? "number" : null }, column.cell(line))),
  );
  row.onclick = ({ target }) => target.closest("a") || (location.hash = addressOf(line));
  return row;
}

function render() {
  const wanted = view();
  for (const field of fields) field.value = wanted.get(field.name) ?? "";
  const order = ordering(wanted);
  const shown = sorted(selected(wanted), order);
  const pages = Math.max(Math.ceil(shown.length / PAGE_LINES), 1);
  const page = Math.min(Math.max(parseInt(wanted.get("page")) || 1, 1), pages);
  const start = (page - 1) * PAGE_LINES;
  const visible = shown.slice(start, start + PAGE_LINES);

  byId("lines").tHead.replaceChildren(
    html(
      "tr",
      {},
      COLUMNS.map((column) => headerCell(column, order)),
    ),
  );
  byId("lines").tBodies[0].replaceChildren(...visible.map(tableRow));
  const oneCase = shown.every((line) => line.point.case === shown[0].point.case);
  byId("chart").replaceChildren(oneCase ? sizeChart(shown, byId("chart").clientWidth - 32) : "");
  byId("count").textContent = shown.length
    ? `${whole(start + 1)}–${whole(start + visible.length)} of ${whole(shown.length)}`
    : "Nothing matches";
  for (const [id, target] of [
    ["previous", page - 1],
    ["next", page + 1],
  ]) {
    byId(id).disabled = target < 1 || target > pages;
    byId(id).onclick = () => {
      change({ page: target });
      byId("results").scrollIntoView();
    };
  }
}

function change(changes) {
  history.replaceState(null, "", addressWith({ page: "", ...changes }));
  render();
}

function follow() {
  render();
  showDetail(points);
}

filters.addEventListener("input", ({ target }) => change({ [target.name]: target.value }));
filters.addEventListener("reset", () => change(Object.fromEntries(fields.map(({ name }) => [name, ""]))));
filters.addEventListener("submit", (event) => event.preventDefault());
byId("matrix").addEventListener("click", ({ target }) => {
  if (target.closest("a")) setTimeout(() => byId("results").scrollIntoView());
});
addEventListener("hashchange", follow);
follow();
document.body.dataset.ready = "";

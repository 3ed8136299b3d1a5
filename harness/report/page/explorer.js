// The table of every tensor, with its filters, order and pages.

const PAGE_LINES = 100;
const BRIEF_LENGTH = 240;
const STATUS_RANK = ["skip", "pass", "xfail", "warn", "absent", "fail", "error"];
const filters = byId("filters");
const fields = [...filters.elements].filter((field) => field.name);

const chunks = await Promise.all([...document.querySelectorAll("script.lines")].map(unpack));
const points = new Map();
chunks.forEach((members, chunk) =>
  members.forEach((point, place) => points.set(pointKey(point), Object.assign(point, { chunk, place }))),
);
if (byId("changes")) {
  const cases = await unpack(byId("packed-changes"));
  attachChanges(cases, points);
  for (const details of cases.map(caseChanges)) byId("changes").append(details);
}
const lines = [...points.values()].flatMap((point) => point.lines.map((line) => Object.assign(line, { point })));

// A NaN sorts as the largest error, and an absent or skipped figure below every other.
const magnitude = (figure) => (figure === "nan" ? Infinity : figure === "skip" ? -1 : (toNumber(figure) ?? -1));
const errorColumn = (name, title) => ({
  name,
  title,
  number: true,
  key: (line) => magnitude(line[name]),
  cell: (line) => line[name] ?? "–",
});
const optionalColumn = (name, title) => (lines.some((line) => line[name]) ? [errorColumn(name, title)] : []);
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
      html("a", { class: "mono", ...opening(line) }, pointName(line.point)),
      brief(line),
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
  ...optionalColumn("unrounded", "Unrounded"),
  ...optionalColumn("same_as", "vs same_as"),
  errorColumn("own", "Eager's own"),
  tierColumn("tier", "Mismatch / limit"),
  tierColumn("auto", "Auto / bound"),
];

function brief({ cause, reason, changes = [] }) {
  const text = reason || changes.map(movement).join("; ");
  const kinds = [...Map.groupBy(changes, (change) => change.kind).values()];
  const labels = [...kinds.map(([first]) => changeBadge(first)), cause && html("b", {}, cause)].filter(Boolean);
  const shortened = text.length > BRIEF_LENGTH ? `${text.slice(0, BRIEF_LENGTH)}…` : text;
  return text && html("span", { class: "brief" }, labels.map((label) => [label, " "]), shortened);
}

function searchable(line) {
  const changes = (line.changes ?? []).flatMap((change) => [change.kind, change.subject, movement(change)]);
  const figures = [line.eager, line.host, line.unrounded, line.same_as, line.own, line.tier?.text, line.auto?.text];
  const words = [pointName(line.point), line.tensor, line.status, line.cause, line.reason, line.also];
  return [...words, ...changes, ...figures].join(" ").toLowerCase();
}

function selected(wanted) {
  const words = (wanted.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [statuses, name, dtype, kind] = ["status", "case", "dtype", "kind"].map((field) => wanted.get(field));
  const allowed = statuses ? statuses.split(" ") : STATUS_RANK;
  const text = (line) => (line.searchable ??= searchable(line));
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

function headerCell(column) {
  const button = html("button", { type: "button" }, column.title);
  button.onclick = () => {
    const order = ordering(view());
    const descend = column === order.column ? !order.descending : !column.text;
    change({ sort: (descend ? "-" : "") + column.name });
  };
  return html("th", { class: column.number ? "number" : null }, button);
}

function tableRow(line) {
  const cell = (column) => {
    const content = column.cell(line);
    const figure = { class: content === "–" ? "number blank" : "number", "data-title": column.title };
    return html("td", column.number ? figure : {}, content);
  };
  const row = html("tr", {}, COLUMNS.map(cell));
  row.onclick = ({ target }) => target.closest("a") || openFrom(row.querySelector("a"));
  return row;
}

const headers = COLUMNS.map(headerCell);
const body = byId("lines").tBodies[0];
let visible = [];
let rendered = null; // the view that the table shows. Opening a panel leaves the table, and the focus, alone.
const linkTo = (line) => body.rows[visible.indexOf(line)]?.querySelector("a");

function render() {
  rendered = addressWith(CLOSED);
  const wanted = view();
  for (const field of fields) field.value = wanted.get(field.name) ?? "";
  const order = ordering(wanted);
  const shown = sorted(selected(wanted), order);
  const pages = Math.max(Math.ceil(shown.length / PAGE_LINES), 1);
  const page = Math.min(Math.max(parseInt(wanted.get("page")) || 1, 1), pages);
  const start = (page - 1) * PAGE_LINES;
  visible = shown.slice(start, start + PAGE_LINES);

  headers.forEach((header, index) => {
    header.ariaSort = COLUMNS[index] === order.column ? (order.descending ? "descending" : "ascending") : null;
  });
  body.replaceChildren(...visible.map(tableRow));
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
      linkTo(visible[0]).focus({ preventScroll: true });
    };
  }
}

function change(changes) {
  history.replaceState(null, "", addressWith({ page: "", ...changes }));
  render();
}

function follow() {
  if (rendered !== addressWith(CLOSED)) render();
  showDetail(points);
}

function goToResults() {
  byId("results").scrollIntoView();
  byId("results").focus({ preventScroll: true });
}

filters.addEventListener("input", ({ target }) => change({ [target.name]: target.value }));
filters.addEventListener("reset", () => change(Object.fromEntries(fields.map(({ name }) => [name, ""]))));
filters.addEventListener("submit", (event) => event.preventDefault());
byId("matrix").addEventListener("click", ({ target }) => {
  if (target.closest("a")) setTimeout(goToResults);
});
byId("skip").addEventListener("click", goToResults);
byId("lines").tHead.rows[0].append(...headers);
addEventListener("hashchange", follow);
follow();
document.body.dataset.ready = "";

// The panel for one tensor of one point.

const STATISTICS = [
  ["Relative RMS", (stats) => scientific(stats.rel_rms)],
  ["Largest absolute", (stats) => scientific(stats.max_abs)],
  ["Largest relative", (stats) => scientific(stats.max_rel)],
  ["Largest in ulps", (stats) => stats.max_ulp],
  ["Non-finite values", (stats) => whole(stats.nonfinite)],
];
const unpackedDetails = new Map();

async function detailsOf({ chunk, place }) {
  if (!unpackedDetails.has(chunk)) {
    unpackedDetails.set(chunk, unpack(document.querySelectorAll("script.details")[chunk]));
  }
  return (await unpackedDetails.get(chunk))[place];
}

function referenceName({ against, oracle }) {
  if (against === "unrounded") return "unrounded, vs float64";
  if (against !== "host") return `vs ${against}`;
  return oracle === "device" ? "vs host (float64 on the GPU)" : "vs host (float64)";
}

function statistics(compared) {
  const own = compared.find((row) => row.own)?.own;
  const columns = compared.map((row) => [referenceName(row), row.stats, badge(row.status)]);
  if (own) columns.push(["eager's own", own, ""]);
  const { dtype, stats } = compared[0];
  return figureTable(
    [`${whole(stats.elements)} ${dtype} elements`, ...columns.map(([title]) => title)],
    [
      ["Status", ...columns.map(([, , status]) => status)],
      ...STATISTICS.map(([name, read]) => [name, ...columns.map(([, figures]) => read(figures))]),
    ],
  );
}

function tiers(row) {
  const rows = row.tiers.map((tier) => [tier.rule, gauge(tier)]);
  return html(
    "section",
    {},
    heading("Tiers", referenceName(row)),
    figureTable(["Rule", "Measured / limit"], rows),
  );
}

function worstElements(row) {
  const rows = row.stats.worst.map(([index, ...values]) => [`[${index.join(", ")}]`, ...values]);
  const table = figureTable(["Index", "Got", "Expected", "Off by"], rows);
  return html("section", {}, heading("Worst elements", referenceName(row)), table);
}

function reasons(rows) {
  const told = new Map(rows.filter((row) => row.reason).map((row) => [row.reason, row]));
  return [...told.values()].map((row) => [
    html("p", { class: `notice reason ${row.status}` }, row.reason),
    row.detail && html("pre", {}, row.detail),
  ]);
}

function detailPanel(line, { rerun, facts, rows: allRows }) {
  const { point, tensor } = line;
  const rows = allRows.filter((row) => row.tensor === tensor);
  const compared = rows.filter((row) => row.stats);
  const mapped = compared.find((row) => row.stats.map || row.stats.histogram);
  const pair = (...parts) => (parts.flat().some(Boolean) ? html("div", { class: "pair" }, parts) : null);
  const tab = (other) =>
    html(
      "a",
      {
        class: `mono ${other.status}`,
        href: addressOf(other),
        "aria-current": other === line ? "true" : null,
      },
      other.tensor || "the point",
    );
  const command = html(
    "div",
    { class: "command" },
    html("code", {}, rerun),
    html("button", { "data-copy": "" }, "Copy"),
  );
  const close = html("form", { method: "dialog" }, html("button", {}, "Close"));
  return html(
    "div",
    {},
    html("div", { class: "title" }, badge(line.status), html("h2", {}, pointName(point)), close),
    html("nav", { class: "tabs" }, point.lines.map(tab)),
    html("div", { class: "reasons" }, reasons(rows), rerun && command),
    compared.length > 0 && statistics(compared),
    pair(compared.filter((row) => row.tiers.length).map(tiers)),
    mapped &&
      pair(
        mapped.stats.histogram && histogram(mapped.stats.histogram),
        mapped.stats.map &&
          heatmap(mapped.stats.map, mapped.status === "fail" && !mapped.stats.map.cells.includes("f")),
      ),
    pair(compared.filter((row) => row.stats.worst.length).map(worstElements)),
    html(
      "dl",
      {},
      Object.entries(facts).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
    ),
  );
}

const pointName = ({ id, seed }) => (seed === "0" ? id : `${id} seed ${seed}`);
const dialog = byId("detail");

async function showDetail(points) {
  const wanted = view();
  const point = points.find(
    ({ id, seed }) => id === wanted.get("point") && seed === (wanted.get("seed") ?? "0"),
  );
  if (!point) return dialog.close();
  const line = point.lines.find(({ tensor }) => tensor === (wanted.get("tensor") ?? "")) ?? point.lines[0];
  dialog.replaceChildren(detailPanel(line, await detailsOf(point)));
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () =>
  history.replaceState(null, "", addressWith({ point: "", seed: "", tensor: "" })),
);

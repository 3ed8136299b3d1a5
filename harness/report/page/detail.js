// The panel for one tensor of one point.

const STATISTICS = [
  "Relative RMS",
  "Largest absolute",
  "Largest relative",
  "Largest in ulps",
  "Non-finite values",
  "Elements", // the unrounded run may be of a smaller shape
];
const unpackedDetails = new Map();

async function detailsOf({ chunk, place }) {
  if (chunk == null) return { facts: {}, rows: [] }; // only the baseline has this point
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
  const shown = (figure) => (typeof figure === "number" ? whole(figure) : figure);
  if (own) columns.push(["eager's own", own, ""]);
  return figureTable(
    [compared[0].dtype, ...columns.map(([title]) => title)],
    [
      ["Status", ...columns.map(([, , status]) => status)],
      ...STATISTICS.map((name, at) => [name, ...columns.map(([, { figures }]) => shown(figures[at]))]),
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
  const rows = row.stats.worst.map(([index, values]) => [`[${index.join(", ")}]`, ...values.split(" ")]);
  const table = figureTable(["Index", "Got", "Expected", "Off by"], rows);
  return html("section", {}, heading("Worst elements", referenceName(row)), table);
}

// The comparisons that gave a line its status. Another's heatmap would point at the wrong elements.
function evidence(line, compared) {
  const deciding = compared.filter((row) => row.status === line.status);
  const rows = deciding.length ? deciding : compared;
  const charts = rows.map((row) => {
    const { histogram: counts, map } = row.stats;
    const alarming = row.status === "fail" && !map?.cells.includes("f");
    const reference = referenceName(row);
    return [map && heatmap(map, reference, alarming), counts && histogram(counts, reference)];
  });
  const unmapped = line.status !== "pass" && deciding.length > 0 && !rows.some((row) => row.stats.map);
  return [
    pair(charts),
    unmapped && html("p", { class: "muted" }, `No heatmap is kept ${rows.map(referenceName).join(" or ")}.`),
    pair(rows.filter((row) => row.stats.worst.length).map(worstElements)),
  ];
}

function sourceExcerpt({ source, excerpt }) {
  const item = ([value, text, blamed]) => html("li", { value }, blamed ? html("mark", {}, text) : text);
  return html(
    "figure",
    { class: "source" },
    html("figcaption", { class: "mono" }, source),
    excerpt && html("ol", { class: "mono" }, excerpt.map(item)),
  );
}

function reasons(rows) {
  const told = Map.groupBy(
    rows.filter((row) => row.reason),
    (row) => row.reason,
  );
  return [...told.values()].map((alike) => {
    const row = alike.find(({ source }) => source) ?? alike[0];
    const references = alike.filter(({ against }) => against).map(referenceName);
    const label = [row.status, references.join(" and "), row.cause].filter(Boolean).join(" · ");
    return [
      html("p", { class: `notice reason ${row.status}` }, html("b", {}, label), row.reason),
      row.source && sourceExcerpt(row),
      row.detail && html("pre", { tabindex: 0 }, row.detail),
    ];
  });
}

const pair = (parts) => parts.flat().some(Boolean) && html("div", { class: "pair" }, parts);

function detailPanel(line, { rerun, facts, rows: allRows }) {
  const { point, tensor } = line;
  const rows = allRows.filter((row) => row.tensor === tensor);
  const compared = rows.filter((row) => row.stats);
  const tab = (other) =>
    html(
      "a",
      { class: `mono ${other.status}`, ...opening(other), "aria-current": other === line ? "true" : null },
      other.tensor || "the point",
    );
  const change = (each) =>
    html(
      "p",
      { class: `notice reason ${toneOf(each)}` },
      html("b", {}, [each.kind, each.subject].filter(Boolean).join(" · ")),
      movement(each),
    );
  const command = html(
    "div",
    { class: "command" },
    html("code", {}, rerun),
    html("button", { "data-copy": "" }, "Copy"),
  );
  const title = html("h2", { id: "opened", tabindex: -1 }, pointName(point));
  const close = html("form", { method: "dialog" }, html("button", {}, "Close"));
  return html(
    "div",
    {},
    html("div", { class: "title" }, badge(line.status), title, close),
    html("nav", { class: "tabs" }, point.lines.map(tab)),
    html("div", { class: "reasons" }, reasons(rows), line.changes?.map(change), rerun && command),
    compared.length > 0 && statistics(compared),
    pair(compared.filter((row) => row.tiers.length).map(tiers)),
    evidence(line, compared),
    html(
      "dl",
      {},
      Object.entries(facts).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
    ),
  );
}

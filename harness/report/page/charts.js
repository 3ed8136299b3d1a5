// The three charts: error in ulps, where the error lies, and error against size.

const ULP_EDGES = document.body.dataset.ulpEdges.split(" ").map(Number);
const COMMON_DTYPES = ["float32", "float16", "bfloat16"]; // each keeps its colour; the rest share one
const SHADES = 14;
const NON_FINITE_COLOUR = "#d31fd3";

function histogram(counts, reference) {
  const labels = [...ULP_EDGES.map((edge) => (edge ? `≤ ${edge}` : "exact")), `> ${ULP_EDGES.at(-1)}`];
  const longest = Math.log1p(Math.max(...counts, 1));
  const bins = counts.map((count, bin) => [
    html("span", { class: "muted number" }, labels[bin]),
    html("i", { style: `width: ${(100 * Math.log1p(count)) / longest}%` }),
    html("span", { class: "number" }, whole(count)),
  ]);
  return html(
    "figure",
    {},
    heading("Error in ulps", `${reference}; elements, on a log scale`),
    html("div", { class: "histogram" }, bins),
  );
}

// Shades are translucent, so they suit either theme. Red is kept for maps whose finite errors are the fault.
function shadeColour(shade, alarming) {
  if (shade > SHADES) return NON_FINITE_COLOUR;
  return `rgb(${alarming ? "232 66 48" : "52 112 230"} / ${shade / SHADES})`;
}

function heatmap({ shape, span, width, peak, cells }, reference, alarming) {
  const height = cells.length / width;
  const canvas = html("canvas", {
    class: "heatmap",
    width,
    height,
    role: "img",
    "aria-label": "Error by position",
  });
  const context = canvas.getContext("2d");
  [...cells].forEach((digit, index) => {
    context.fillStyle = shadeColour(parseInt(digit, 16), alarming);
    context.fillRect(index % width, Math.floor(index / width), 1, 1);
  });
  canvas.addEventListener("mousemove", ({ offsetX, offsetY }) => {
    const cell = [(offsetY / canvas.clientHeight) * height, (offsetX / canvas.clientWidth) * width].map(
      Math.floor,
    );
    const range = (axis) =>
      `${cell[axis] * span[axis]}:${Math.min((cell[axis] + 1) * span[axis], shape[axis])}`;
    canvas.title = `rows ${range(0)}, columns ${range(1)}`;
  });
  const ramp = `background: linear-gradient(to right, ${shadeColour(0, alarming)}, ${shadeColour(SHADES, alarming)})`;
  const legend = html(
    "p",
    { class: "legend" },
    [html("span", {}, "0"), html("i", { class: "ramp", style: ramp }), html("span", {}, peak)],
    cells.includes("f") &&
      html("span", { style: `--tone: ${NON_FINITE_COLOUR}` }, html("b", {}, "■"), "non-finite"),
    span[0] * span[1] > 1 && html("span", {}, `largest of each ${span.join(" × ")} block`),
  );
  const title = heading("Where the error lies", `${reference}; ${shape.map(whole).join(" × ")}`);
  return html("figure", {}, title, canvas, legend);
}

// Maps values to pixels between whole powers of ten, with ticks `spacing` pixels apart or more.
function logAxis(values, start, end, spacing) {
  const low = Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b))));
  const high = Math.max(Math.ceil(Math.log10(values.reduce((a, b) => Math.max(a, b)))), low + 1);
  const step = Math.ceil((high - low) / Math.min(8, Math.abs(end - start) / spacing));
  const powers = Array.from(
    { length: Math.floor((high - low) / step) + 1 },
    (_, index) => low + index * step,
  );
  const place = (value) => Math.round(start + ((Math.log10(value) - low) / (high - low)) * (end - start));
  return { powers, place };
}

function sizeChart(lines, width) {
  const drawable = (value) => value > 0 && Number.isFinite(value);
  const marks = lines
    .filter(({ point }) => ["", "size"].includes(point.probe)) // other probes move the error, but not the size
    .flatMap((line) => [
      { line, error: toNumber(line.own), own: true },
      { line, error: toNumber(line.host) },
    ])
    .filter(({ line, error }) => drawable(error) && drawable(line.point.size));
  if (!marks.length) return "";
  const [height, left, right, top, bottom] = [240, 44, width - 24, 10, 216];
  const x = logAxis(
    marks.map((mark) => mark.line.point.size),
    left,
    right,
    60,
  );
  const y = logAxis(
    marks.map((mark) => mark.error),
    bottom,
    top,
    24,
  );
  const dtypes = [...new Set(marks.map((mark) => mark.line.point.dtype))].sort();
  const series = (dtype) => `series${COMMON_DTYPES.indexOf(dtype) + 1}`;

  const grid = [
    x.powers.map((power) => {
      const at = x.place(10 ** power);
      const label = svg(
        "text",
        { x: at, y: height - 6, "text-anchor": "middle" },
        power < 6 ? whole(10 ** power) : `1e${power}`,
      );
      return [svg("line", { x1: at, x2: at, y1: top, y2: bottom }), label];
    }),
    y.powers.map((power) => {
      const at = y.place(10 ** power);
      const label = svg("text", { x: left - 8, y: at + 4, "text-anchor": "end" }, `1e${power}`);
      return [svg("line", { x1: left, x2: right, y1: at, y2: at }), label];
    }),
  ];
  const taken = new Set(); // marks that would only cover one another are drawn once
  const drawn = marks.map(({ line, error, own }) => {
    const [cx, cy] = [x.place(line.point.size), y.place(error)];
    const key = [cx >> 2, cy >> 2, own, line.point.dtype, line.status].join();
    if (taken.has(key)) return null;
    taken.add(key);
    const tone = series(line.point.dtype);
    if (own) return svg("circle", { class: `mark own ${tone}`, cx, cy, r: 5.5 });
    const title = svg("title", {}, `${line.point.id} ${line.tensor}: ${line.host}`);
    return [
      svg(
        "a",
        { ...opening(line), tabindex: -1 },
        svg("circle", { class: `mark ${tone}`, cx, cy, r: 3 }, title),
      ),
      line.status === "fail" &&
        svg("path", { class: "cross fail", d: `M${cx - 5} ${cy - 5}l10 10m0 -10l-10 10` }),
    ];
  });
  const key = (tone, symbol, text) => html("span", { class: tone }, html("b", {}, symbol), text);
  return html(
    "figure",
    {},
    heading("Error against size", "relative RMS against float64, by the product of the dimensions"),
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Error against size" },
      grid,
      drawn,
    ),
    html(
      "p",
      { class: "legend" },
      dtypes.map((dtype) => key(series(dtype), "●", dtype)),
      key("", "○", "eager's own"),
      key("fail", "✕", "failed"),
    ),
  );
}

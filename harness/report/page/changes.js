// What changed against the baseline: a list for each case, and a note on each line that it concerns.

const CHANGES_AT_ONCE = 20;
const toneOf = (change) => (change.trips ? "fail" : "pass");
const movement = ({ before, after }) => `${before} → ${after}`;
const changeBadge = (change, text = change.kind) => html("span", { class: `badge ${toneOf(change)}` }, text);

// Ties each change to its lines. What only the baseline has gets a line too, so that a search finds it.
function attachChanges(cases, points) {
  for (const { case: name, changes } of cases) {
    for (const change of changes) {
      const { id, seed, tensor } = change;
      if (!points.has(pointKey(change))) points.set(pointKey(change), { id, seed, case: name, lines: [] });
      const point = points.get(pointKey(change));
      const concerned = () => point.lines.filter((line) => !tensor || line.tensor === tensor);
      if (!concerned().length) point.lines.push({ tensor, status: "absent" });
      for (const line of concerned()) (line.changes ??= []).push(change);
    }
  }
}

function changeItem(change) {
  return html(
    "li",
    {},
    changeBadge(change),
    html("a", { class: "mono", ...opening({ point: change, tensor: change.tensor }) }, pointName(change)),
    html("code", {}, change.subject),
    html("span", {}, movement(change)),
  );
}

function caseChanges({ case: name, changes }, place) {
  const kinds = [...Map.groupBy(changes, (change) => change.kind)];
  const counts = kinds.map(([kind, alike]) => changeBadge(alike[0], `${whole(alike.length)} ${kind}`));
  const [list, more] = [html("ul"), html("button", { type: "button" })];
  function extend() {
    const shown = list.children.length; // doubles each time, so the last of thousands is a few steps away
    const items = changes.slice(shown, shown + Math.max(shown, CHANGES_AT_ONCE)).map(changeItem);
    for (const item of items) list.append(item);
    const left = changes.length - list.children.length;
    more.textContent = `Show more (${whole(left)} left)`;
    more.hidden = !left;
    return items[0];
  }
  more.onclick = () => extend().querySelector("a").focus();
  const summary = html("summary", {}, html("b", {}, name), counts);
  const details = html("details", {}, summary, html("div", { class: "scroll" }, list, more));
  details.ontoggle = () => list.children.length || extend();
  details.open = place === 0 && changes[0].trips;
  return details;
}

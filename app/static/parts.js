// Building blocks of the page. Text only ever enters as text nodes, never as markup.

export function element(tag, properties = {}, ...children) {
  const { style, ...others } = properties;
  const node = Object.assign(document.createElement(tag), others);
  Object.assign(node.style, style);
  node.append(...children);
  return node;
}

export const tag = (text, tone = text) => element("span", { className: `tag ${tone}` }, text);
export const fixed = (value, digits = 2) => value?.toFixed(digits) ?? "–";
export const percent = (share, digits = 1) => (share == null ? "–" : `${fixed(share * 100, digits)}%`);
export const moment = (iso) => (iso ? `${iso.slice(0, 10)} ${iso.slice(11, 19)} UTC` : "at the start");

export function facts(list, entries) {
  list.replaceChildren(...Object.entries(entries).map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

export function table(node, heading, rows) {
  const line = (kind, cells) => element("tr", {}, ...cells.map((cell) => element(kind, {}, cell)));
  node.replaceChildren(line("th", heading), ...rows.map((row) => line("td", row)));
}

// Bars from zero, with a vertical line at `rule`. Each row is [name, value, tone].
export function bars(node, rows, rule, digits) {
  const values = [0, rule * 1.2, ...rows.map(([, value]) => value)];
  const low = Math.min(...values);
  const span = Math.max(...values) - low || 1;
  const share = (length) => `${(100 * length) / span}%`;
  node.replaceChildren(...rows.flatMap(([name, value, tone]) => [
    element("span", {}, name),
    element("div", { className: "track" },
      element("div", {
        className: `bar ${tone}`,
        style: { left: share(Math.min(value, 0) - low), width: share(Math.abs(value)) },
      }),
      element("div", { className: "rule", style: { left: share(rule - low) } })),
    element("span", {}, fixed(value, digits)),
  ]));
}

// One chart a decision, each on its own scale: blocks would not show beside allows.
export function traffic(node, series) {
  const between = (...texts) =>
    element("div", { className: "between note" }, ...texts.map((text) => element("span", {}, text)));
  if (!series.length) return node.replaceChildren(between("No decisions in this period."));
  const charts = ["allow", "review", "block"].flatMap((decision) => {
    const most = Math.max(...series.map((bucket) => bucket[decision]));
    const columns = series.map((bucket) => element("div", {
      title: `${bucket[decision]} from ${moment(bucket.since)}`,
      style: { height: `${(100 * bucket[decision]) / (most || 1)}%` },
    }));
    return [
      between(decision, `highest ${most.toLocaleString("en")}`),
      element("div", { className: `columns ${decision}` }, ...columns),
    ];
  });
  node.replaceChildren(...charts, between(moment(series[0].since), moment(series.at(-1).until)));
}

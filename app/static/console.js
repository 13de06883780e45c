import { bars, element, facts, fixed, moment, percent, table, tag, traffic } from "./parts.js";

const BARS = 12;
const $ = (id) => document.getElementById(id);
let token = ""; // In memory only, where no other page of this origin can read it.

async function call(path, body) {
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: { Authorization: `Bearer ${token}` },
    body,
  });
  const answer = await response.json();
  if (response.ok) return answer;
  if (response.status === 401) throw new Error("This token is not accepted.");
  throw new Error(typeof answer.detail === "string" ? answer.detail : answer.detail[0].msg);
}

function say(text, done = false) {
  Object.assign($("message"), { textContent: text, hidden: !text, className: done ? "done" : "" });
}

// Makes an event handler that shows what goes wrong.
const guarded = (action) => async (event) => {
  event.preventDefault();
  say("");
  try {
    await action();
  } catch (error) {
    say(error.message);
  }
};

const button = (text, action) => element("button", { onclick: guarded(action) }, text);

async function refresh() {
  const session = await call("console/session");
  $("sign-in").hidden = $("welcome").hidden = true;
  $("refresh").hidden = document.querySelector("main").hidden = false;
  $("store").hidden = !session.store;
  $("no-log").hidden = session.log;
  for (const section of document.querySelectorAll(".log")) section.hidden = !session.log;
  await Promise.all([showLive(), session.store && showStore(), session.log && showMonitor(), session.log && showQueue()]);
}

async function showLive() {
  const model = await call("model");
  const threshold = (name) => fixed(model[name]) + (model[`${name}_source`] === "setting" ? " (server setting)" : "");
  facts($("live"), {
    Version: model.version + (model.pretrained ? " (pretrained)" : ""),
    Features: model.features.length,
    "Blocks at": threshold("threshold"),
    "Reviews at": threshold("review_threshold"),
  });
  Object.assign($("load-error"), { textContent: model.load_error, hidden: !model.load_error });
}

async function change(path, question) {
  if (!confirm(question)) return;
  const { version, notes } = await call(path, "");
  say([`${version} is live.`, ...notes].join(" "), true);
  await refresh();
}

function basis({ out_of_fold: { rows }, forward_from: forward }) {
  return `${rows.toLocaleString()} rows, ${forward ? "forward" : "out of fold"}`;
}

async function showStore() {
  const { versions, history } = await call("models");
  table($("versions"), ["Version", "Blocks at", "Avg precision", "ROC AUC", "At fraud rate", "Tested on", ""], versions.map((entry) => {
    const figures = entry.validation?.out_of_fold;
    let state = button("Promote", () => change(`models/${entry.version}/promote`, `Make ${entry.version} live?`));
    if (entry.live) state = tag("live");
    if (entry.error) state = tag("damaged", "block");
    return [entry.version, fixed(entry.threshold), fixed(figures?.average_precision, 3), fixed(figures?.roc_auc, 3),
      ...(figures ? [percent(entry.validation.fraud_rate, 3), basis(entry.validation)] : ["", ""]), state];
  }));
  table($("history"), ["Version", "Change", "When"],
    history.reverse().map((event) => [event.version, event.action, moment(event.time)]));
}

function range(bounds) {
  if (!bounds) return "–";
  return bounds.low === bounds.high ? percent(bounds.low, 0) : `${percent(bounds.low, 0)} to ${percent(bounds.high, 0)}`;
}

async function showMonitor() {
  const days = $("period").value;
  const report = await call(days ? `monitor?since=${new Date(Date.now() - days * 864e5).toISOString()}` : "monitor");
  facts($("totals"), {
    Payments: report.volume.toLocaleString("en"),
    Reviewed: percent(report.decision_rates.review, 2),
    Blocked: percent(report.decision_rates.block, 2),
    "Truth known": percent(report.outcomes.coverage),
    Precision: range(report.precision),
    Recall: range(report.recall),
  });
  traffic($("traffic"), report.series);

  const { status, rows, score, features, alert_level: level } = report.drift;
  $("drift-status").replaceChildren(tag(status, { ok: "allow", drift: "block" }[status] ?? "review"));
  $("drift-note").textContent = score === null
    ? `The live model has scored only ${rows} payments in this period.`
    : `Population stability index of the newest ${rows.toLocaleString("en")} payments. The line is the alert level, ${level}.`;
  const worst = Object.entries(features).sort((a, b) => b[1] - a[1]).slice(0, BARS - 1);
  const indices = score === null ? [] : [["score", score], ...worst];
  bars($("drift"), indices.map(([name, index]) => [name, index, index >= level ? "block" : ""]), level, 3);
}

async function showQueue() {
  const queue = await call("decisions?decision=review&decision=block&outcome=unknown&limit=50");
  table($("queue"), ["Id", "When", "Amount", "Log2 ratio", "Decision", ""], queue.map((row) => {
    // The row stays where it is, so that a slip can be corrected and no other row slides under the pointer.
    const state = element("span", { className: "note" });
    const report = (text, fraud) => button(text, async () => {
      await call("outcomes", JSON.stringify([{ id: row.id, fraud }]));
      state.textContent = `recorded as ${text.toLowerCase()}`;
      await showMonitor();
    });
    const actions = element("span", {}, state, report("Fraud", true), report("Not fraud", false));
    return [row.id, moment(row.time), fixed(row.amount), fixed(row.log2_ratio), tag(row.decision), actions];
  }));
  if (!queue.length) table($("queue"), [], [["Nothing is waiting.", ""]]);
}

async function tryTransaction() {
  $("verdict").replaceChildren();
  $("reasons").replaceChildren();
  const answer = await call("console/score", $("transaction").value);
  $("verdict").append(tag(answer.decision), ` log2 ratio ${fixed(answer.log2_ratio)}, probability ${percent(answer.probability, 2)}`);
  const byStrength = answer.reasons.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const rest = byStrength.slice(BARS - 2);
  const rows = answer.reasons.filter((reason) => !rest.includes(reason)).map((r) => [r.feature, r.contribution]);
  if (rest.length) rows.push([`${rest.length} others`, rest.reduce((sum, reason) => sum + reason.contribution, 0)]);
  rows.push(["base", answer.base]);
  bars($("reasons"), rows.map(([name, value]) => [name, value, value > 0 ? "block" : "allow"]), 0, 2);
}

$("sign-in").onsubmit = guarded(() => {
  token = $("token").value.trim();
  return refresh();
});
$("refresh").onclick = guarded(refresh);
$("period").onchange = guarded(showMonitor);
$("try").onsubmit = guarded(tryTransaction);
$("rollback").onclick = guarded(() => change("models/rollback", "Go back to the version that was live before?"));

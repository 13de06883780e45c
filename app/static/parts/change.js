// The dialog that previews a change of model, names both versions, and then makes the change.

import { address, counted, moment, number, part, percent } from "../format.js";
import { html, useState } from "../rendering.js";
import { refresh, request, useAnswer } from "../requests.js";
import { DECISIONS } from "./charts.js";
import { Fault, Table, submitted } from "./layout.js";
import { Dialog, tell } from "./messages.js";

// For each kind of change: its button, what it will do, its request, and what it has done.
const KINDS = {
  promote: ({ from, to, revision }) => ({
    verb: "Promote",
    plan: `${to} will replace ${from ?? "nothing"}.`,
    send: () => request(address(`models/${to}/promote`, { revision }), { method: "POST" }),
  }),
  rollback: ({ from, to, revision }) => ({
    verb: "Roll back",
    plan: `${to} will be live again, in place of ${from}.`,
    send: () => request(address("models/rollback", { revision }), { method: "POST" }),
  }),
  threshold: ({ from, thresholds, revision }) => ({
    verb: "Set thresholds",
    plan: `A copy of ${from} that blocks at ${thresholds.block} and reviews at ${thresholds.review} will replace it.`,
    send: () => request(address("models/threshold", { revision }), { body: JSON.stringify(thresholds) }),
  }),
  trial: ({ from, to, revision }) => ({
    verb: "Start the trial",
    plan: `${to} will score every payment beside ${from}, which stays live.`,
    send: ({ share }) => request(address(`models/${to}/trial`, { revision, share: share / 100 }), { method: "POST" }),
    done: (entry) => `${to} is on trial, and decides ${percent(entry.share)} of the payments.`,
  }),
  stop: ({ from, to, revision }) => ({
    verb: "Stop the trial",
    plan: `${to} will stop scoring, and ${from} will decide every payment.`,
    send: () => request(address("models/trial", { revision }), { method: "DELETE" }),
    done: () => `The trial has stopped, and ${from} decides every payment.`,
  }),
};

// `change` is {kind, from, to, revision}, with `thresholds` where its kind has them.
// The service refuses it if the store has changed since that revision.
export function Change({ change, store, hasLog, close }) {
  const { kind, from, to, thresholds } = change;
  const { verb, plan, send, done = (entry) => `${entry.version} is live.` } = KINDS[kind](change);
  const isPreviewed = kind !== "stop"; // A preview shows `to` in place of the live model.
  const preview = useAnswer(isPreviewed && hasLog && address(`models/${to}/preview`, thresholds ?? {}));
  const [isBusy, setBusy] = useState(false);

  async function act(fields) {
    setBusy(true);
    try {
      const { data } = await send(fields);
      const columns = data.columns_changed && "V2 tensors now need other columns.";
      const cautions = [data.breaks, columns, data.uncounted, ...(data.notes ?? [])].filter(Boolean);
      tell([done(data), ...cautions].join(" "), cautions.length ? "caution" : "done");
    } catch (error) {
      tell(`${error.status < 500 ? "Nothing was changed." : "The change may have been made."} ${error.message}`, "fault");
    }
    close();
    refresh();
  }

  const inputs = (version) => store.versions.find((entry) => entry.version === version)?.inputs?.map(({ name }) => name);
  const had = inputs(from)?.map((name) => name.toLowerCase());
  const extra = (had && inputs(to)?.filter((name) => !had.includes(name.toLowerCase()))) ?? [];
  const share = store.trial?.version === to ? store.trial.share : 0;
  const why = hasLog ? preview.error?.message : "The service has no decision log.";
  const live = preview.data?.live.version ?? from;
  let obstacle = live !== from && `This page is out of date: the service is using ${live}.`;
  if (thresholds && preview.error?.status === 422) obstacle = preview.error.message;
  if (thresholds?.review > thresholds?.block) obstacle = "The review threshold must not be above the block threshold.";
  return html`<${Dialog} title=${verb} kind=${isPreviewed && "large"} close=${close}>
    <form onSubmit=${submitted(act)}>
      <div class="body">
        <p><b>${plan}</b></p>
        ${kind === "trial" && html`<label>
          It decides <input name="share" type="number" min="0" max="100" step="any" required
                            defaultValue=${Number((share * 100).toPrecision(12))} /> % of the payments.
        </label>`}
        ${store.trial && kind !== "stop" && store.trial.version !== to && html`<p class="warning">This ends the trial of ${store.trial.version}.</p>`}
        <${Fault} text=${extra.length > 0 && `${to} needs inputs that ${from} does not: ${extra.join(", ")}. Requests without them would fail.`} />
        ${obstacle ? html`<${Fault} text=${obstacle} />`
          : !isPreviewed ? null
          : why ? html`<p class="warning">There is no preview. ${why}</p>`
          : preview.data ? html`<${Preview} of=${preview.data} />`
          : html`<p class="note">Scoring recent payments with both…</p>`}
      </div>
      <footer>
        <button type="button" autofocus onClick=${close}>${isBusy ? "Close" : "Cancel"}</button>
        <button class="primary" disabled=${isBusy || Boolean(obstacle)}>${isBusy ? "Working…" : verb}</button>
      </footer>
    </form>
  <//>`;
}

function Preview({ of: { payments, since, until, live, candidate, changed, gained, lost, notes } }) {
  if (!payments) return html`<p class="warning">There is no preview. The log has no payments yet.</p>`;
  const both = (name, cell) => [name, cell(live), cell(candidate)];
  const tally = (name, of) => [name, number(of.payments), number(of.amount, 2), number(of.frauds), number(of.fraud_amount, 2)];
  return html`
    <p class="note">On the latest ${counted(payments, "payment")}, from ${moment(since)} to ${moment(until)}:</p>
    <${Table} heading=${both("", (side) => (live.version === candidate.version ? (side === live ? "Now" : "New") : side.version))} rows=${[
      both("Blocks at", (side) => number(side.threshold, 2)),
      both("Reviews at", (side) => number(side.review_threshold, 2)),
      ...DECISIONS.map((decision) => both(decision, (side) => part(side.decisions[decision].payments, payments))),
    ]} />
    <${Table} heading=${["", "Payments", "Money", "Known frauds", "Their money"]}
              rows=${[tally("Decided otherwise", changed), tally("Newly blocked", gained), tally("No longer blocked", lost)]} />
    ${notes.map((note) => html`<p class="warning">${note}</p>`)}`;
}

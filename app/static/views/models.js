// The models: which is live, which is on trial, the other versions, and how that came to be.

import { moment, number, percent } from "../format.js";
import { Change } from "../parts/change.js";
import { Card, Facts, Fault, Panel, Table, Tag, submitted } from "../parts/layout.js";
import { ModelFacts, TryPayment } from "../parts/model.js";
import { html, useState } from "../rendering.js";
import { useAnswer } from "../requests.js";

const ACTIONS = { promote: "promoted", rollback: "rolled back to", trial: "put on trial", stop: "trial stopped" };
const when = (event) => (event.time ? moment(event.time) : "at the start");

export function Models({ session }) {
  const model = useAnswer("model");
  const answer = useAnswer(session.admin && session.store && "models");
  const [change, setChange] = useState(null);
  const store = answer.data;
  const propose = (kind, to, more) => setChange({ kind, from: store.live, to, revision: store.history.length, ...more });
  return html`
    <${Panel} title="Live model" answer=${model} wide=${!store?.trial}>${(data) => html`
      <${ModelFacts} model=${data} />
      ${store?.live && html`<${Controls} key=${store.live} store=${store} propose=${propose} />`}
      ${!session.store ? html`<p class="note">
          This service follows one artifact file, so it has no versions to change between. Start it
          with <code>--models DIRECTORY</code> to use a store.</p>`
        : !session.admin && html`<p class="note">The review token cannot change models. Sign in with the admin token for that.</p>`}`}
    <//>
    ${store?.trial && html`<${Trial} store=${store} propose=${propose} />`}
    ${session.admin && session.store && html`<${Panel} title="Versions" answer=${answer} wide>${() => html`
      <${Versions} store=${store} propose=${propose} />`}
    <//>`}
    ${model.data && html`<${TryPayment} version=${model.data.version} />`}
    ${store && html`<${History} events=${store.history} />`}
    ${change && html`<${Change} change=${change} store=${store} hasLog=${session.log} close=${() => setChange(null)} />`}`;
}

function Controls({ store, propose }) {
  const live = store.versions.find((entry) => entry.live);
  const preview = submitted(({ block, review }) =>
    propose("threshold", store.live, { thresholds: { block: Number(block), review: Number(review) } }));
  const field = (name, value) => html`<input name=${name} type="number" step="any" required defaultValue=${value} />`;
  return html`<div class="toolbar controls">
    <form class="line" onSubmit=${preview}>
      <label>Block at ${field("block", live?.threshold)}</label>
      <label>Review at ${field("review", live?.review_threshold)}</label>
      <button>Preview thresholds</button>
    </form>
    ${store.rollback_to
      ? html`<button onClick=${() => propose("rollback", store.rollback_to)}>Roll back to ${store.rollback_to}</button>`
      : html`<span class="note">There is no earlier version to roll back to.</span>`}
  </div>`;
}

function Trial({ store: { trial, history }, propose }) {
  const { version, share } = trial;
  return html`<${Card} title="On trial">
    <${Facts} of=${{ Version: version, Decides: `${percent(share)} of the payments`, Since: when(history.at(-1)) }} />
    <div class="line controls">
      <button onClick=${() => propose("trial", version)}>Change the share</button>
      <button onClick=${() => propose("stop", version)}>Stop the trial</button>
      <a href="#/">See how it is doing</a>
    </div>
  <//>`;
}

// The live version and the trial come first, then those that were never used, then the rest from the latest.
function Versions({ store, propose }) {
  const lastUse = ({ version }) => store.history.findLastIndex((event) => event.version === version);
  const rank = (entry) => {
    const first = [store.trial?.version, store.live].indexOf(entry.version) + 1;
    return first || lastUse(entry) < 0 ? store.history.length + first : lastUse(entry);
  };
  return html`
    <${Fault} text=${store.error} />
    <ul>${store.versions.toSorted((a, b) => rank(b) - rank(a)).map((entry) => html`
      <li key=${entry.version} class="version">
        <div class="line">
          <b>${entry.version}</b>
          ${entry.live && html`<${Tag} text="live" />`}
          ${entry.version === store.trial?.version && html`<${Tag} text="on trial" tone="review" />`}
          ${!entry.live && !entry.error && html`<span class="buttons">
            <button onClick=${() => propose("trial", entry.version)}>Trial</button>
            <button onClick=${() => propose("promote", entry.version)}>Promote</button>
          </span>`}
        </div>
        ${entry.error ? html`<${Fault} text=${entry.error} />` : html`<${Figures} entry=${entry} event=${store.history[lastUse(entry)]} />`}
      </li>`)}
    </ul>
    <p class="note">Figures from different rows or fraud rates cannot be compared. A preview uses the same payments for both.</p>`;
}

function Figures({ entry, event }) {
  const { out_of_fold: figures, fraud_rate: rate, forward_from: forward } = entry.validation;
  const trained = `${entry.pretrained ? "pretrained" : "trained"} (${entry.method.name})`;
  return html`<${Facts} of=${{
    Origin: entry.derived_from ? `new thresholds for ${entry.derived_from}` : trained,
    "Last change": event ? `${ACTIONS[event.action]} ${when(event)}` : "never used",
    "Blocks at": number(entry.threshold, 2),
    "Average precision": number(figures.average_precision, 3),
    "ROC AUC": number(figures.roc_auc, 3),
    "At fraud rate": percent(rate, 3),
    "Tested on": `${number(figures.rows)} rows, ${forward ? "forward" : "out of fold"}`,
  }} />`;
}

const History = ({ events }) => html`<${Card} title="History" wide>
  <${Table} heading=${["When", "Change", "Version"]} rows=${events.toReversed().map((event) =>
    [when(event), ACTIONS[event.action] + (event.share ? `, for ${percent(event.share)}` : ""), event.version])} />
<//>`;

// Saving labels: one at a time for each payment, and never over a verdict that was not seen.

import { ask, tell } from "./parts/messages.js";
import { Shared } from "./rendering.js";
import { request } from "./requests.js";

// For each id, its latest save: {payment, fraud, state, verdict, at}.
export const saves = new Shared(new Map());
const turns = new Map(); // For each id, the promise of the verdict that its next save starts from.
let last; // This tab's last label, until it is undone: {payment, turn}.

export const word = (fraud) => (fraud ? "fraud" : "not fraud");
export const isDoubtful = ({ state }) => state === "failed" || state === "unsure";

// The newer of what a list said at `asOf` and what this page has done since.
export function standing(payment, asOf) {
  const save = saves.value.get(payment.id);
  if (save && (save.state === "saving" || save.at >= asOf)) return save;
  const isLost = save && isDoubtful(save) && save.fraud !== payment.fraud;
  return { verdict: payment, state: isLost ? save.state : undefined };
}

// `fraud` is null to undo a label.
export async function label(payment, shown, fraud) {
  const latest = saves.value.get(payment.id);
  if (fraud === null && latest?.state === "saving" && latest.fraud === null) return; // It would undo the label beneath.
  const note = (change) => saves.set(saves.value.set(payment.id, { payment, fraud, at: Date.now(), ...change }));
  const turn = (turns.get(payment.id) ?? Promise.resolve({ seen: shown })).then(({ seen }) => save(payment.id, seen, fraud));
  turns.set(payment.id, turn);
  if (fraud !== null) last = { payment, turn };
  else if (last?.payment.id === payment.id) last = null;
  note({ state: "saving", verdict: shown });
  const result = await turn;
  if (turns.get(payment.id) !== turn) return;
  turns.delete(payment.id);
  note(result);
}

// Undoes this tab's last label, once, and gives its id. A label that changed nothing is a colleague's.
export async function undoLast() {
  const { payment, turn } = last ?? {};
  last = null;
  const { changed, verdict } = (await turn) ?? {};
  if (!changed || !saves.value.has(payment.id)) return tell("This tab has no label of its own to undo.");
  label(payment, verdict, null);
  return payment.id;
}

// `seen` in the result is the verdict that a click which is already waiting may replace.
async function save(id, seen, fraud) {
  let verdict = seen;
  let isContested = seen.fraud !== null && !seen.labelled && seen.fraud !== fraud;
  try {
    for (;;) {
      if (isContested && !(await mayReplace(id, verdict, fraud))) return { state: "kept", verdict, seen };
      const body = JSON.stringify({ id, fraud, seen: [verdict.fraud, verdict.labelled] });
      const { data } = await request("console/labels", { body });
      ({ verdict, refused: isContested } = data);
      if (!isContested) return { state: "saved", verdict, seen: verdict, changed: data.changed };
    }
  } catch (error) {
    const isSure = error.status < 500 || error.status === 503;
    tell(`The label on ${id} ${isSure ? "was not" : "may have been"} saved. ${error.message} It is safe to give it again.`, "fault");
    return { state: isSure ? "failed" : "unsure", verdict, seen };
  }
}

async function mayReplace(id, verdict, fraud) {
  let news = `${id} was reported as ${word(verdict.fraud)} from outside the console, as a chargeback is.`;
  if (verdict.labelled) news = `${id} was labelled ${word(verdict.fraud)} after this page showed it.`;
  if (verdict.fraud === null) news = `The label on ${id} was undone after this page showed it.`;
  if (fraud !== null) return ask(news, `Change it to ${word(fraud)}`);
  if (verdict.labelled) return ask(news, "Undo that label");
  tell(`${news} That cannot be undone.`, "fault");
  return false;
}

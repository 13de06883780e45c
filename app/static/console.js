// The frame of the console: the session, the links, and the view that the address names.

import { isDoubtful, saves } from "./labelling.js";
import { NoLog, Panel } from "./parts/layout.js";
import { Messages, tell } from "./parts/messages.js";
import { onKey } from "./parts/payments.js";
import { Shared, html, render } from "./rendering.js";
import { refresh, signOut, useAnswer } from "./requests.js";
import { Labels } from "./views/labels.js";
import { Models } from "./views/models.js";
import { Overview } from "./views/overview.js";
import { Payment } from "./views/payment.js";
import { Queue } from "./views/queue.js";
import { Welcome } from "./views/welcome.js";

const VIEWS = [
  { path: "/", name: "Overview", View: Overview },
  { path: "/queue", name: "Queue", View: Queue, needsLog: true },
  { path: "/payment", View: Payment, needsLog: true },
  { path: "/labels", name: "Labels", View: Labels, needsLog: true },
  { path: "/models", name: "Models", View: Models },
];
const hash = new Shared(location.hash);

function Console() {
  const [path, search] = hash.use().slice(1).split(/\?(.*)/s);
  const view = VIEWS.find((each) => each.path === path) ?? VIEWS[0];
  const answer = useAnswer("console/session");
  const isRefused = [401, 403].includes(answer.error?.status);
  const session = !isRefused && answer.data;
  const doubts = [...saves.use().values()].filter(isDoubtful).length;

  let content = html`<${Panel} title="Connecting" answer=${answer} wide />`;
  if (isRefused) content = html`<${Welcome} refusal=${answer.error} />`;
  else if (session && view.needsLog && !session.log) content = html`<${NoLog} />`;
  else if (session) content = html`<${view.View} session=${session} query=${Object.fromEntries(new URLSearchParams(search))} />`;
  return html`
    <header>
      <h1>fraudscore</h1>
      <nav>
        ${session && VIEWS.filter(({ name }) => name).map((each) => html`
          <a href="#${each.path}" aria-current=${each === view && "page"}>
            ${each.name}${each.View === Labels && doubts > 0 && html`<span class="tag block" title="Labels to give again">${doubts}</span>`}
          </a>`)}
        <a href="docs">API</a>
      </nav>
      <button onClick=${refresh}>Refresh</button>
      ${session && html`<button onClick=${leave}>Sign out</button>`}
    </header>
    <main>${content}</main>
    <${Messages} />`;
}

function leave() {
  signOut();
  saves.set(new Map());
  tell(null);
}

addEventListener("hashchange", () => {
  hash.set(location.hash);
  scrollTo(0, 0);
});
addEventListener("keydown", onKey);
render(html`<${Console} />`, document.body);

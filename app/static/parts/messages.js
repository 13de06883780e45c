// Notices and questions. Both lie over the page, so that nothing on it moves.

import { Shared, html, useLayoutEffect, useRef } from "../rendering.js";

const notice = new Shared(null);
const questions = new Shared([]);

// A notice goes by itself. One that warns stays longer.
export function tell(text, tone = "done") {
  clearTimeout(notice.value?.timer);
  notice.set(text && { text, tone, timer: setTimeout(tell, tone === "done" ? 6_000 : 20_000, null) });
}

export const ask = (text, yes) => new Promise((answer) => questions.set([...questions.value, { text, yes, answer }]));

export function Dialog({ title, kind, close, children }) {
  const node = useRef();
  useLayoutEffect(() => {
    const dialog = node.current;
    dialog.showModal();
    return () => dialog.close(); // Which gives the focus back.
  }, []);
  return html`<dialog ref=${node} class=${kind} aria-label=${title} onCancel=${close}><h2>${title}</h2>${children}</dialog>`;
}

export function Messages() {
  const [shown, [question]] = [notice.use(), questions.use()];
  const reply = (answer) => () => {
    questions.set(questions.value.filter((other) => other !== question));
    question.answer(answer);
  };
  return html`
    ${shown && html`<div class="notice ${shown.tone}">
      <span role="alert">${shown.text}</span><button onClick=${() => tell(null)}>Close</button>
    </div>`}
    ${question && html`<${Dialog} key=${question} title="Replace this outcome?" close=${reply(false)}>
      <p>${question.text}</p>
      <footer>
        <button autofocus onClick=${reply(false)}>Leave it</button>
        <button class="primary" onClick=${reply(true)}>${question.yes}</button>
      </footer>
    <//>`}`;
}

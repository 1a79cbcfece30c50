// Every change to the broker goes through a dialog, which asks first and shows a refusal in place.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { refresh } from "../api/load";
import { Store, useStore } from "../store";
import { useForm, type Values } from "./Form";
import { Problem } from "./Notices";
import { toast } from "./Toasts";

interface Question {
  title: string;
  body: ComponentChildren;
  /** The label of the button that goes ahead. */
  action: string;
  isDestructive?: boolean;
  /** Returns what to tell the user. */
  run: (values: Values) => Promise<string>;
}

const current = new Store<Question | undefined>(undefined);
const close = () => current.set(undefined);
addEventListener("hashchange", close);

export const ask = (question: Question) => current.set(question);

interface DestructiveProps {
  action: string;
  /** Follows the action, as in “Delete queue “jobs”?”. */
  what: string;
  consequence: string;
  run: () => Promise<unknown>;
  done: string;
  isInRow?: boolean;
}

/** A button for something that can't be undone. */
export function Destructive({ action, what, consequence, run, done, isInRow }: DestructiveProps) {
  const question = { title: `${action} ${what}?`, body: <p>{consequence}</p>, action, isDestructive: true };
  return (
    <button
      class={isInRow ? "danger quiet" : "danger"}
      onClick={() => ask({ ...question, run: () => run().then(() => done) })}
    >
      {action}
    </button>
  );
}

export function Dialogs() {
  const question = useStore(current);
  return question ? <Dialog key={question.title} {...question} /> : null;
}

function Dialog({ title, body, action, isDestructive, run }: Question) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { onSubmit, isBusy, error } = useForm(async (values) => {
    toast(await run(values).finally(refresh));
    dialog.current?.close();
  });
  return (
    <dialog ref={dialog} onClose={close} aria-label={title}>
      <form class="stack" onSubmit={onSubmit}>
        <h2>{title}</h2>
        {body}
        <Problem error={error} />
        <footer class="row">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button class={isDestructive ? "primary danger" : "primary"} disabled={isBusy}>
            {action}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect, useId, useRef, useState } from "react";

import { readDraft, saveDraft } from "../lib/drafts";
import { onSubmitted } from "../lib/forms";
import { createStore } from "../lib/store";
import { ErrorNote } from "./ErrorNote";

export interface Work {
  /** Aborted when a person cancels a dialog that is `cancellable`. */
  signal: AbortSignal;
  report: (progress: string) => void;
}

interface Props {
  title: ReactNode;
  submit: string;
  danger?: boolean;
  cancellable?: boolean;
  action: (form: FormData, work: Work) => Promise<unknown>;
  children?: ReactNode;
}

// The dialog is no child of its button, which may go with its row while the dialog is open.
const opened = createStore<(Props & { name: string }) | null>(null);

/** `name` tells this dialog's draft from the others'. */
export const openDialog = (name: string, props: Props) => opened.set({ ...props, name });

export function DialogHost() {
  const dialog = opened.useValue();
  useEffect(() => () => opened.set(null), []);
  return dialog && <FormDialog key={dialog.name} {...dialog} />;
}

/** Passwords, secrets and files are left out. */
const draftedFields = (dialog: HTMLElement) => [
  ...dialog.querySelectorAll<HTMLInputElement>("input:not([type]), input[type=number]"),
];

/** A modal form, which closes when its action has succeeded. */
function FormDialog(props: Props & { name: string }) {
  const dialog = useRef<HTMLDialogElement>(null);
  // Set at once, since the second half of a double click can come before the next render.
  const underWay = useRef<AbortController>(null);
  const titleId = useId();
  const draftKey = `dialog ${props.name}`;
  const [progress, report] = useState("");
  const action = useMutation({
    mutationFn: ({ form, signal }: { form: FormData; signal: AbortSignal }) =>
      props.action(form, { signal, report }),
    onError: () => (underWay.current = null),
  });
  useEffect(() => {
    const draft = readDraft<Record<string, string>>(draftKey);
    for (const field of draftedFields(dialog.current!))
      field.value = draft?.[field.name] ?? field.value;
    dialog.current!.showModal();
  }, [draftKey]);
  useEffect(() => {
    if (action.isSuccess) dialog.current?.close();
  }, [action.isSuccess]);

  function submit(form: FormData) {
    if (underWay.current) return;
    underWay.current = new AbortController();
    action.mutate({ form, signal: underWay.current.signal });
  }
  function keepDraft() {
    const fields = draftedFields(dialog.current!);
    saveDraft(draftKey, Object.fromEntries(fields.map(({ name, value }) => [name, value])));
  }
  // It stays open until the action has ended, or a failure would be shown to nobody.
  const locked = action.isPending && !props.cancellable;
  function onClose() {
    if (locked) return dialog.current?.showModal();
    underWay.current?.abort();
    saveDraft(draftKey, undefined);
    opened.set(null);
  }

  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form className="stack" onSubmit={(event) => onSubmitted(submit)(event)} onInput={keepDraft}>
        <h2 id={titleId}>{props.title}</h2>
        {props.children}
        {action.isPending && progress && (
          <p className="muted" role="status">
            {progress}
          </p>
        )}
        <ErrorNote error={action.error} />
        <div className="row end">
          <button type="button" disabled={locked} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button className={props.danger ? "danger" : "primary"} disabled={action.isPending}>
            {action.isPending ? "Working…" : props.submit}
          </button>
        </div>
      </form>
    </dialog>
  );
}

interface ButtonProps extends Props {
  label: string;
  /** What it acts on, for those who cannot see which row it is in. */
  subject?: string;
  primary?: boolean;
  disabled?: boolean;
}

export function DialogButton({ label, subject, primary, disabled, ...dialog }: ButtonProps) {
  const name = subject && `${label} ${subject}`;
  return (
    <button
      type="button"
      className={primary ? "primary" : undefined}
      aria-label={name}
      disabled={disabled}
      onClick={() => openDialog(name ?? label, dialog)}
    >
      {label}
    </button>
  );
}

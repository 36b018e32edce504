import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import { createPortal } from "react-dom";

import { onSubmitted } from "../lib/forms";
import { ErrorNote } from "./ErrorNote";

interface Props {
  title: ReactNode;
  submit: string;
  danger?: boolean;
  action: (form: FormData) => Promise<unknown>;
  children?: ReactNode;
}

/** A modal form, which closes when its action has succeeded. */
export function FormDialog(props: Props & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const action = useMutation({ mutationFn: props.action });
  useEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    if (action.isSuccess) dialog.current?.close();
  }, [action.isSuccess]);
  // It stays open until the action has ended, or a failure would be shown to nobody.
  const onClose = () => (action.isPending ? dialog.current?.showModal() : props.onClose());
  return createPortal(
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form className="stack" onSubmit={onSubmitted(action.mutate)}>
        <h2 id={titleId}>{props.title}</h2>
        {props.children}
        <ErrorNote error={action.error} />
        <div className="row end">
          <button type="button" disabled={action.isPending} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button className={props.danger ? "danger" : "primary"} disabled={action.isPending}>
            {action.isPending ? "Working…" : props.submit}
          </button>
        </div>
      </form>
    </dialog>,
    document.body,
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
  const [open, setOpen] = useState(false);
  return (
    <>
      <button
        type="button"
        className={primary ? "primary" : undefined}
        aria-label={subject && `${label} ${subject}`}
        disabled={disabled}
        onClick={() => setOpen(true)}
      >
        {label}
      </button>
      {open && <FormDialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

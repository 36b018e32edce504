import { type InputHTMLAttributes, useId } from "react";

type Props = { label: string; help?: string } & InputHTMLAttributes<HTMLInputElement>;

export function Field({ label, help, ...input }: Props) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input
        id={id}
        aria-describedby={help && `${id}-help`}
        autoComplete="off"
        autoCapitalize="off"
        spellCheck={false}
        {...input}
      />
      {help && <small id={`${id}-help`}>{help}</small>}
    </div>
  );
}

export function Checkbox({ label, ...input }: Omit<Props, "help">) {
  return (
    <label className="checkbox">
      <input type="checkbox" {...input} />
      {label}
    </label>
  );
}

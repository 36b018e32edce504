import type { ReactNode } from "react";

interface Props {
  title: string;
  /** A command that would put something here. */
  command?: string;
  children?: ReactNode;
}

export function Empty({ title, command, children }: Props) {
  return (
    <div className="empty">
      <p className="empty-title">{title}</p>
      {children}
      {command && <code className="command">{command}</code>}
    </div>
  );
}

import { hintFor } from "./hints";

export function ErrorNote({ error }: { error: { message: string; hint?: string } | null }) {
  if (!error) return null;
  return (
    <div className="note bad" role="alert">
      <p className="words">{error.message}</p>
      {error.hint && <p className="words muted">{hintFor(error.hint)}</p>}
    </div>
  );
}

import { counted } from "../lib/format";

/** It is there even with nothing to clear, so that its coming moves no card. */
export function ClearSettled(props: { places: { waits: boolean }[]; onClick?: () => void }) {
  const waiting = props.places.filter(({ waits }) => waits).length;
  return (
    <div className="row between">
      <span className="muted">{counted(waiting, "request")} waiting</span>
      <button disabled={!props.onClick} onClick={props.onClick}>
        Clear settled requests
      </button>
    </div>
  );
}

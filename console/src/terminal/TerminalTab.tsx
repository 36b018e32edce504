import { lazy, Suspense, useState } from "react";

import type { Address } from "../api/address";
import type { Conversation } from "../api/types";
import { CrashBoundary } from "../ui/CrashBoundary";
import { Empty } from "../ui/Empty";
import { Loading } from "../ui/Loaded";

const TerminalView = lazy(() => import("./TerminalView"));

export function TerminalTab(props: { address: Address; conversation: Conversation }) {
  const [shells, setShells] = useState(0);
  const [ending, setEnding] = useState<string>();
  const [notices, setNotices] = useState<string[]>([]);
  const openButton = (
    <button
      className="primary"
      onClick={() => {
        setShells(shells + 1);
        setEnding(undefined);
        setNotices([]);
      }}
    >
      {props.conversation.state === "running" ? "Open a terminal" : "Wake it and open a terminal"}
    </button>
  );
  if (shells === 0)
    return (
      <Empty title="A terminal starts a shell in the sandbox, and keeps it awake.">
        {openButton}
      </Empty>
    );
  return (
    <>
      {notices.map((text, index) => (
        <p key={index} className="note info words" role="status">
          {text}
        </p>
      ))}
      {ending ? (
        <div className="note warn row between" role="alert">
          <span className="words">{ending}</span>
          {openButton}
        </div>
      ) : (
        <small>Shift+Esc leaves the terminal. Leaving the conversation ends its shell.</small>
      )}
      <CrashBoundary>
        <Suspense fallback={<Loading />}>
          <TerminalView
            key={shells}
            address={props.address}
            onNotice={(text) => setNotices((earlier) => [...earlier, text])}
            onEnd={setEnding}
          />
        </Suspense>
      </CrashBoundary>
    </>
  );
}

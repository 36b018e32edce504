import { useQuery } from "@tanstack/react-query";
import { lazy, Suspense, useState } from "react";

import { jobsQuery } from "../api/queries";
import { refreshPolls } from "../api/queryClient";
import type { TabProps } from "../conversation/TabProps";
import { StopButton } from "../jobs/StopButton";
import { CrashBoundary } from "../ui/CrashBoundary";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loading } from "../ui/Loaded";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import type { Ending } from "./attachShell";

const TerminalView = lazy(() => import("./TerminalView"));

interface View {
  number: number;
  /** The terminal to attach to. Without one, a shell is started. */
  wanted?: string;
  attached?: string;
  notices: string[];
  ending?: Ending;
}

export function TerminalTab({ address, conversation }: TabProps) {
  // The tab returns to its terminal after a reload, or a visit to another page.
  const storageKey = `carrel.terminal ${conversation.tenant} ${conversation.id}`;
  const [view, setView] = useState<View | undefined>(() => {
    const wanted = sessionStorage.getItem(storageKey);
    return wanted ? { number: 0, wanted, notices: [] } : undefined;
  });
  const running = (useQuery(jobsQuery(address)).data ?? []).filter(
    ({ terminal, state }) => terminal && state === "running",
  );
  const open = (wanted?: string) =>
    setView({ number: (view?.number ?? 0) + 1, wanted, notices: [] });
  const change = (changes: (old: View) => Partial<View>) =>
    setView((old) => old && { ...old, ...changes(old) });
  function leave() {
    sessionStorage.removeItem(storageKey);
    setView(undefined);
  }

  const openButton = (
    <button className="primary" onClick={() => open()}>
      {conversation.state === "running" ? "Open a terminal" : "Wake it and open a terminal"}
    </button>
  );
  if (!view)
    return (
      <>
        <Table
          label="Terminals"
          rows={running}
          keyOf={({ job }) => job}
          columns={[
            { title: "Running terminal", cell: ({ command }) => <Exact>{command}</Exact> },
            { title: "Job", cell: ({ job }) => <code>{job}</code> },
            { title: "Started", cell: ({ started }) => <RelativeTime of={started} /> },
          ]}
          actions={({ job }) => (
            <>
              <button aria-label={`Attach to ${job}`} onClick={() => open(job)}>
                Attach
              </button>
              <StopButton address={address} job={job} />
            </>
          )}
        />
        <Empty title="A terminal runs a shell in the sandbox, and keeps it awake until the shell ends.">
          {openButton}
        </Empty>
      </>
    );

  const job = view.attached ?? view.wanted;
  return (
    <>
      {view.notices.map((text, index) => (
        <p key={index} className="note info words" role="status">
          {text}
        </p>
      ))}
      {view.ending ? (
        <div className="note warn row between" role="alert">
          <span className="words">{view.ending.why}</span>
          <div className="row">
            {view.ending.mayRunOn && job && <button onClick={() => open(job)}>Attach again</button>}
            <button onClick={leave}>All terminals</button>
            {openButton}
          </div>
        </div>
      ) : (
        <div className="row between">
          <small>
            Shift+Esc moves the keyboard out. The shell runs on when you leave this page.
          </small>
          <div className="row">
            <button onClick={leave}>All terminals</button>
            {job && <StopButton address={address} job={job} />}
          </div>
        </div>
      )}
      <CrashBoundary>
        <Suspense fallback={<Loading />}>
          <TerminalView
            key={view.number}
            address={address}
            job={view.wanted}
            onAttached={(attached) => {
              sessionStorage.setItem(storageKey, attached);
              change(() => ({ attached }));
              void refreshPolls();
            }}
            onNotice={(text) => change(({ notices }) => ({ notices: [...notices, text] }))}
            onEnd={(ending) => {
              if (!ending.mayRunOn) sessionStorage.removeItem(storageKey);
              change(() => ({ ending }));
            }}
          />
        </Suspense>
      </CrashBoundary>
    </>
  );
}

import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";

import type { Address } from "../api/address";
import { hasCode } from "../api/client";
import { conversationQuery } from "../api/queries";
import type { ConversationDetail } from "../api/types";
import { ChangesTab } from "../changes/ChangesTab";
import { ConversationActions } from "../conversations/ConversationActions";
import { isSnapshot, shownStateOf } from "../conversations/state";
import { FilesTab } from "../files/FilesTab";
import { JobsTab } from "../jobs/JobsTab";
import { goTo, hrefOf, useHrefWith, useRoute } from "../lib/route";
import { useSession } from "../shell/session";
import { TerminalTab } from "../terminal/TerminalTab";
import { TimelineTab } from "../timeline/TimelineTab";
import { Status } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { DenialsTab } from "./DenialsTab";
import { Details } from "./Details";
import { HostsTab } from "./HostsTab";
import { PendingNotices } from "./PendingNotices";
import { PortsTab } from "./PortsTab";
import { SnapshotsTab } from "./SnapshotsTab";
import { ToolsTab } from "./ToolsTab";
import { UsagePlots } from "./UsagePlots";

const OTHER_TABS = {
  Changes: ChangesTab,
  Terminal: TerminalTab,
  Jobs: JobsTab,
  Files: FilesTab,
  Ports: PortsTab,
  Tools: ToolsTab,
  Denials: DenialsTab,
  Hosts: HostsTab,
  Snapshots: SnapshotsTab,
};

const tabsOf = (conversation: ConversationDetail) => [
  "Timeline",
  ...(isSnapshot(conversation) ? [] : Object.keys(OTHER_TABS)),
];

export function ConversationPage() {
  const { id = "", tenant, tab } = useRoute().params;
  const { admin } = useSession();
  const address = useMemo(() => (admin && tenant ? { id, tenant } : { id }), [admin, id, tenant]);
  const query = useQuery(conversationQuery(address));
  if (!id || hasCode(query.error, "not_found"))
    return (
      <Empty title="There is no such conversation. It may have been removed.">
        <a href={hrefOf("conversations")}>Back to the list</a>
      </Empty>
    );
  return (
    <Loaded query={query}>
      {(conversation) => (
        <Found
          key={JSON.stringify([address, conversation.created])}
          address={address}
          conversation={conversation}
          tab={tabsOf(conversation).find((name) => name.toLowerCase() === tab) ?? "Timeline"}
        />
      )}
    </Loaded>
  );
}

function Found(props: { address: Address; conversation: ConversationDetail; tab: string }) {
  const { address, conversation, tab } = props;
  const hrefWith = useHrefWith();
  const OtherTab = OTHER_TABS[tab as keyof typeof OTHER_TABS];
  return (
    <>
      <PageHeader
        title={
          <>
            <Exact>{conversation.id}</Exact> <Status of={shownStateOf(conversation)} />
          </>
        }
      >
        <ConversationActions
          conversation={conversation}
          onRemoved={() => goTo(hrefOf("conversations"))}
        />
      </PageHeader>
      <PendingNotices address={address} />
      {isSnapshot(conversation) && (
        <p className="note info">
          This is a snapshot or template of the E2B API, and never runs. Fork it to work in a copy.
        </p>
      )}
      {conversation.old_mounts && (
        <p className="note warn" role="status">
          Its environment's mounts have changed. The sandbox keeps the old ones until it sleeps.
        </p>
      )}
      <div className="conversation">
        <div className="workbench">
          <nav className="tabs" aria-label="Views of the conversation">
            {tabsOf(conversation).map((name) => (
              <a
                key={name}
                href={hrefWith({ tab: name.toLowerCase() })}
                aria-current={name === tab ? "page" : undefined}
              >
                {name}
              </a>
            ))}
          </nav>
          {/* It is only hidden, so that it keeps its events and its place. */}
          <div className="pane" hidden={tab !== "Timeline"}>
            <TimelineTab address={address} conversation={conversation} />
          </div>
          {tab !== "Timeline" && (
            <div className="pane" key={tab}>
              <OtherTab address={address} conversation={conversation} />
            </div>
          )}
        </div>
        <aside className="stack" aria-label="About the conversation">
          <Details conversation={conversation} />
          <UsagePlots address={address} limits={conversation.limits} />
        </aside>
      </div>
    </>
  );
}

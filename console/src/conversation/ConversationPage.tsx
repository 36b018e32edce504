import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";

import type { Address } from "../api/address";
import { hasCode } from "../api/client";
import { conversationQuery } from "../api/queries";
import type { Conversation } from "../api/types";
import { ConversationActions } from "../conversations/ConversationActions";
import { FilesTab } from "../files/FilesTab";
import { goTo, hrefOf, useRoute } from "../lib/route";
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
import { PendingNotices } from "./PendingNotices";
import { PortsTab } from "./PortsTab";
import { ToolsTab } from "./ToolsTab";
import { UsagePlots } from "./UsagePlots";

const TABS = ["Timeline", "Terminal", "Files", "Ports", "Tools", "Denials"];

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
          tab={TABS.find((name) => name.toLowerCase() === tab) ?? "Timeline"}
        />
      )}
    </Loaded>
  );
}

function Found(props: { address: Address; conversation: Conversation; tab: string }) {
  const { address, conversation, tab } = props;
  return (
    <>
      <PageHeader
        title={
          <>
            <Exact>{conversation.id}</Exact> <Status of={conversation.state} />
          </>
        }
      >
        <ConversationActions
          conversation={conversation}
          onRemoved={() => goTo(hrefOf("conversations"))}
        />
      </PageHeader>
      <PendingNotices address={address} />
      <div className="conversation">
        <div className="workbench">
          <nav className="tabs" aria-label="Views of the conversation">
            {TABS.map((name) => (
              <a
                key={name}
                href={hrefOf("conversation", { ...address, tab: name.toLowerCase() })}
                aria-current={name === tab ? "page" : undefined}
              >
                {name}
              </a>
            ))}
          </nav>
          {/* These two are only hidden, so that a half-written prompt and a shell live on. */}
          <div className="pane" hidden={tab !== "Timeline"}>
            <TimelineTab address={address} conversation={conversation} />
          </div>
          <div className="pane" hidden={tab !== "Terminal"}>
            <TerminalTab address={address} conversation={conversation} />
          </div>
          {tab === "Files" && <FilesTab address={address} />}
          {tab === "Ports" && <PortsTab address={address} conversation={conversation} />}
          {tab === "Tools" && <ToolsTab address={address} conversation={conversation} />}
          {tab === "Denials" && <DenialsTab address={address} />}
        </div>
        <aside className="stack" aria-label="About the conversation">
          <Details conversation={conversation} />
          <UsagePlots address={address} />
        </aside>
      </div>
    </>
  );
}

import type { Conversation } from "../api/types";
import { Facts } from "../ui/Facts";
import { RelativeTime } from "../ui/RelativeTime";

export function Details({ conversation }: { conversation: Conversation }) {
  return (
    <div className="card">
      <Facts
        of={[
          ["Tenant", conversation.tenant],
          ["Environment", conversation.environment],
          ["Image", conversation.image],
          ["Node", conversation.node || "–"],
          ["Generation", conversation.generation],
          ["Created", <RelativeTime of={conversation.created} />],
          ["Last active", <RelativeTime of={conversation.last_active} />],
        ]}
      />
    </div>
  );
}

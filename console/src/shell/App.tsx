import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";

import { api, dataOf, promptly } from "../api/client";
import { useCredential } from "../api/credential";
import { refreshPolls } from "../api/queryClient";
import { Loading } from "../ui/Loaded";
import { ConnectionBanner } from "./ConnectionBanner";
import { ConnectionLostContext, SessionContext } from "./session";
import { Shell } from "./Shell";
import { SignIn } from "./SignIn";

export function App() {
  const credential = useCredential();
  if (credential.state === "signing-in") return <Loading />;
  if (credential.state === "signed-out") return <SignIn why={credential.why} />;
  return <SignedIn key={credential.token} />;
}

function SignedIn() {
  // This poll is also the heartbeat, by which a lost connection is noticed on any page.
  const session = useQuery({
    queryKey: ["session"],
    queryFn: ({ signal }) => dataOf(api.GET("/v1/session", { signal: promptly(signal) })),
  });
  const lost = session.errorUpdatedAt > session.dataUpdatedAt;
  useEffect(() => (lost ? () => void refreshPolls() : undefined), [lost]);
  return (
    <div className="app" data-stale={lost || undefined}>
      {lost && <ConnectionBanner lastContact={session.dataUpdatedAt} />}
      {session.data && (
        <SessionContext value={session.data}>
          <ConnectionLostContext value={lost}>
            <Shell />
          </ConnectionLostContext>
        </SessionContext>
      )}
    </div>
  );
}

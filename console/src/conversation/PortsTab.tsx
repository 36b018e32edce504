import { useMutation } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import type { Conversation } from "../api/types";
import { onSubmitted, textIn } from "../lib/forms";
import { useNow } from "../lib/useNow";
import { Empty } from "../ui/Empty";
import { ErrorNote } from "../ui/ErrorNote";

const SERVE = "python3 -m http.server 8000";

export function PortsTab(props: { address: Address; conversation: Conversation }) {
  const { generation, state } = props.conversation;
  // A sleep and a wake can both fall between two polls, and then only the generation tells.
  return (
    <div className="pane">
      {state === "running" ? (
        <Previewer key={`${generation} ${state}`} address={props.address} />
      ) : (
        <Empty title="The sandbox is not running, so no server listens in it." command={SERVE}>
          <p>Start one in the terminal:</p>
        </Empty>
      )}
    </div>
  );
}

function Previewer({ address }: { address: Address }) {
  const now = useNow(5000);
  const pass = useMutation({
    mutationFn: (port: number) =>
      dataOf(
        api.POST("/v1/conversations/{id}/previews", { params: paramsOf(address), body: { port } }),
      ),
  });
  return (
    <>
      <form
        className="row"
        onSubmit={onSubmitted((form) => pass.mutate(Number(textIn(form, "port"))))}
      >
        <label className="row">
          Port
          <input name="port" type="number" min={1} max={65535} defaultValue={8000} required />
        </label>
        <button className="primary">Show</button>
      </form>
      <ErrorNote error={pass.error} />
      {pass.isIdle && (
        <Empty title="Show a web server that runs in the sandbox, such as:" command={SERVE} />
      )}
      {pass.data && (
        <figure className="preview">
          <figcaption>
            From the sandbox, port {pass.variables}. This is not the console: give it no token or
            secret.
            {Date.parse(pass.data.expires) < now && (
              <strong> It has expired; show it again.</strong>
            )}
          </figcaption>
          <iframe
            title={`Port ${pass.variables} of the sandbox`}
            src={pass.data.url}
            sandbox="allow-scripts allow-forms"
            referrerPolicy="no-referrer"
          />
        </figure>
      )}
    </>
  );
}

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import { onSubmitted, textIn } from "../lib/forms";
import { replaceWith, useHrefWith, useRoute } from "../lib/route";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import type { TabProps } from "./TabProps";

const SERVE = "python3 -m http.server 8000";

// All but moving the console's own tab. With another origin than the console's, keeping it is safe.
const AS_A_SITE =
  "allow-scripts allow-forms allow-same-origin allow-modals allow-downloads allow-popups allow-popups-to-escape-sandbox";

export function PortsTab({ address, conversation: { generation, state, ports } }: TabProps) {
  const port = Number(useRoute().params.port);
  const hrefWith = useHrefWith();
  const [showings, setShowings] = useState(0);
  function show(chosen: string) {
    replaceWith(hrefWith({ port: chosen }));
    setShowings(showings + 1);
  }
  if (state !== "running")
    return (
      <Empty title="The sandbox is not running, so no server listens in it." command={SERVE}>
        <p>Start one in the terminal:</p>
      </Empty>
    );
  return (
    <>
      <div className="row between">
        <div className="row">
          <span className="muted">{ports?.length === 0 ? "No port is open." : "Listening:"}</span>
          {ports?.map((each) => (
            <button key={each} aria-pressed={each === port} onClick={() => show(String(each))}>
              {each}
            </button>
          ))}
        </div>
        <form className="row" onSubmit={onSubmitted((form) => show(textIn(form, "port")))}>
          <label className="row">
            Port
            <input name="port" type="number" min={1} max={65535} required />
          </label>
          <button>Show</button>
        </form>
      </div>
      {!port ? (
        <Empty title="Choose a web server that runs in the sandbox, such as:" command={SERVE} />
      ) : ports?.includes(port) === false ? (
        <Empty title={`Nothing listens on port ${port}. It shows here when something does.`} />
      ) : (
        // A sleep and a wake can both fall between two polls, and then only the generation tells.
        <Preview key={`${generation} ${showings}`} address={address} port={port} />
      )}
    </>
  );
}

/** A name beneath localhost leads to the browser's own machine, which a proxy may hide from the daemon. */
const isReachable = (host: string) =>
  !/\.localhost(:\d+)?$/.test(host) ||
  /^(127\.[\d.]+|\[::1\]|(.*\.)?localhost)$/.test(location.hostname);

function Preview({ address, port }: { address: Address; port: number }) {
  const link = useQuery({
    ...ON_REQUEST,
    queryKey: ["preview", address, port],
    queryFn: async () => {
      const request = { params: paramsOf(address), body: { port } };
      const { host, url } = await dataOf(api.POST("/v1/conversations/{id}/previews", request));
      return host && isReachable(host)
        ? { url: `${location.protocol}//${host}/`, hasOrigin: true }
        : { url, hasOrigin: false };
    },
  });
  return (
    <Loaded query={link}>
      {({ url, hasOrigin }) => (
        <>
          {!hasOrigin && (
            <p className="note warn">
              The server has no domain for previews, so only a page with relative links works here,
              without cookies or storage, and for an hour. Its operator can give it one, with{" "}
              <code>carrel serve --domain</code>.
            </p>
          )}
          <figure className="preview">
            <figcaption className="row between">
              From the sandbox, port {port}. This is not the console: give it no token or secret.
              <a href={url} target="_blank" rel="noreferrer">
                Open in a new tab
              </a>
            </figcaption>
            <iframe
              title={`Port ${port} of the sandbox`}
              src={url}
              sandbox={hasOrigin ? AS_A_SITE : "allow-scripts allow-forms"}
              referrerPolicy="no-referrer"
            />
          </figure>
        </>
      )}
    </Loaded>
  );
}

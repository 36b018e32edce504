import type { AddressInfo } from "node:net";

import { connect } from "./conversation.js";
import { chatServer } from "./server.js";

function required(name: string): string {
  const value = process.env[name];
  if (value) return value;
  console.error(`set ${name}; README.md lists the variables`);
  process.exit(2);
}

const server = chatServer(connect(required("CARREL_URL"), required("CARREL_TOKEN")), {
  url: required("MODEL_URL").replace(/\/$/, ""),
  key: required("MODEL_KEY"),
  name: required("MODEL_NAME"),
});

// Loopback only, because nothing here asks who the user is.
server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});

// Answers the E2B SDK's create, command and kill at once, and does nothing. Sends its URL to its parent.
import http from "node:http";

function framed(flag, message) {
  const bytes = Buffer.from(`12345${JSON.stringify(message)}`);
  bytes.writeUInt32BE(bytes.length - 5, 1);
  return bytes.fill(flag, 0, 1);
}

const SANDBOX = JSON.stringify({
  sandboxID: "stub",
  templateID: "base",
  envdVersion: "0.6.13",
  envdAccessToken: "a",
  domain: "localhost",
});
const EVENTS = Buffer.concat([
  framed(0, { event: { start: { pid: 2 } } }),
  framed(0, { event: { data: { stdout: btoa("hello\n") } } }),
  framed(0, { event: { end: { exited: true, status: "exit status 0" } } }),
  framed(2, {}),
]);

function answer(request, response) {
  if (request.method === "DELETE") return response.writeHead(204).end();
  if (request.url === "/v2/sandboxes")
    return response.writeHead(201, { "content-type": "application/json" }).end(SANDBOX);
  return response.writeHead(200, { "content-type": "application/connect+json" }).end(EVENTS);
}

const server = http.createServer((request, response) =>
  request.resume().on("end", () => answer(request, response)),
);
server.listen(0, "127.0.0.1", () => process.send(`http://127.0.0.1:${server.address().port}`));

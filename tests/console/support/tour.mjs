// Every page and state of the console, for the accessibility test and for screenshots.
import { connecting, steps } from "../../e2e/support/agent.mjs";
import { push, versioned } from "../../e2e/support/bundles.mjs";
import {
  askingFor,
  reviewMount,
  runTurn,
  serveWorkspace,
  untilAsked,
  withAgent,
} from "./scene.mjs";

const ID = "fix-login-redirect";
const LONG_ID = `nightly-${"regression-of-the-billing-service-".repeat(3)}0123456789abcdef`;
const FILES = `cat >src/login.js <<'END'
import { checkPassword, startSession } from "./accounts.js";

export async function signIn(request, response) {
  const user = await checkPassword(request.body);
  if (!user) return response.status(401).render("login");
  await startSession(response, user);
  response.redirect("/");
}
END
echo 'export const HOME = "/";' >src/home.js`;
const EDITS = `cd /repo; rm src/home.js; echo 'use node 22' >.envrc
sed -i '7i\\  const next = localPath(request.query.next);
7s|"/"|next ?? "/"|
1a import { localPath } from "./urls.js";' src/login.js`;

async function populate(tab) {
  const { install, server } = tab;
  const { admin } = server;
  await push(install, versioned("lint", "1.2"));
  await admin.ok("PUT", "/v1/secrets/anthropic", { value: "made-up" });
  const bundles = '[bundles]\nlint = "lint"\ndeploy = "deploy"';
  const path = await withAgent(
    tab,
    ID,
    bundles,
    '[tools]\noptional = ["deploy_*"]',
    await reviewMount(install, "/repo", FILES),
  );
  await serveWorkspace(admin, path);
  await admin.exec(path, "mkdir src; echo '<h1>Sign in</h1>' >index.html");
  await runTurn(
    admin,
    path,
    ["sh", EDITS],
    ["say", "A sign-in now leads back to the page that asked for it."],
  );
  await admin.ok("POST", `${path}/snapshots`, { name: "before-the-schema" });
  await install.run(["exec", "-c", ID, "-d", "--", "sh", "-c", "echo 12 tests passed"]);
  await runTurn(admin, path, ["say", "I will fetch the schema."], ["sh", "curl -s api.test"]);
  const reason = "The tests need the schema that this host serves.";
  await untilAsked(admin, path, steps(askingFor("network", "api.test", reason)));

  const paused = await admin.conversation("connect-calendar", { environment: "coding" });
  await runTurn(admin, paused, connecting("calendar"));
  const acme = await server.as("--tenant", "acme");
  await acme.conversation(LONG_ID);
  const asleep = await acme.conversation("chat-7");
  await acme.exec(asleep, "true");
  await acme.ok("POST", `${asleep}/sleep`);
}

/** Calls `look(name)` at each stop. */
export async function tour(tab, look) {
  const { page } = tab;
  const stop = async (name, text) => {
    await tab.shows(text);
    await look(name);
  };
  const follow = async (name, text) => {
    await page.getByRole("link", { name }).first().click();
    await stop(name.toLowerCase(), text);
  };

  await tab.go("conversations");
  await stop("sign-in", "Or paste a token");
  await tab.signIn();
  await stop("empty", "No conversations yet.");
  await populate(tab);
  await stop("conversations", "asleep");
  await tab.press("Remove chat-7");
  await stop("confirmation", "with no undo");
  await page.keyboard.press("Escape");

  await tab.go("conversation", { id: "chat-7", tenant: "acme", tab: "files" });
  await stop("asleep", "Wake it and list its files");
  await tab.go("conversation", { id: "connect-calendar" });
  await stop("client-tool", "Send the result");
  await tab.go("conversation", { id: ID });
  await stop("timeline", "then it is denied");
  await tab.link("Changes").click();
  await tab.shows("use node 22");
  await tab.shows("const HOME");
  await stop("changes", "request.query.next");
  await tab.field("Compare with").fill("connect-calendar");
  await tab.press("Compare");
  await tab.shows("request.query.next");
  await stop("comparison", "has not changed it.");
  await tab.link("Jobs").click();
  await stop("jobs", "exit 0");
  await page.getByRole("button", { name: "Log of" }).click();
  await tab.shows("12 tests passed", tab.field("Log"));
  await look("log");
  await tab.link("Terminal").click();
  await tab.press("Open a terminal");
  await tab.type("ls -l --color");
  await stop("terminal", "index.html");
  await follow("Files", "Modified");
  await tab.press("index.html");
  await stop("file", "<h1>Sign in</h1>");
  await tab.link("Ports").click();
  await tab.press("8000");
  await tab.shows("Sign in", page.frameLocator("iframe"));
  await look("ports");
  await follow("Tools", "lint_version");
  await follow("Denials", "Remedy");
  await follow("Hosts", "It has reached no host.");
  await follow("Snapshots", "before-the-schema");

  await follow("Approvals", "then it is denied");
  await follow("Overview", "Start latency");
  await follow("Environments", "built in");
  await tab.link("coding").click();
  await page.locator(".cm-content").waitFor();
  await stop("environment", "reaches");
  await tab.edit('image = "host"\nimgae = 1');
  await stop("environment-error", "Line 2");
  await follow("Images", "Digest");
  await follow("Bundles", "Signed by");
  await follow("Tokens", "this tab");
  await tab.press("New token");
  await stop("new-token", "Days until it expires");
  await page.keyboard.press("Escape");
  await follow("Secrets", "anthropic");
  await page.context().setOffline(true);
  await stop("offline", "Connection lost.");
}

import assert from "node:assert/strict";

import { output, withEachSdk } from "./support/sdk.mjs";

// Serves the home folder on port 8000, to the login name:word alone.
const GUARDED = `
import http.server
class Guarded(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic bmFtZTp3b3Jk":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 8000), Guarded)
print("ready", flush=True)
server.serve_forever()
`;

async function withRepository(rig) {
  const sandbox = await rig.create();
  await sandbox.git.configureUser("Test", "test@example.com");
  await sandbox.git.init("work", { initialBranch: "main" });
  await sandbox.files.write("work/a", "one");
  await sandbox.git.add("work");
  await sandbox.git.commit("work", "It's the first");
  return sandbox;
}

withEachSdk("git", (test) => {
  test("a repository is configured, changed and branched", async (rig) => {
    const sandbox = await withRepository(rig);
    const { git, files } = sandbox;
    assert.equal(
      await output(sandbox, "git -C work log --format='%an %s'"),
      "Test It's the first\n",
    );
    await git.setConfig("core.abbrev", "9", { scope: "local", path: "work" });
    assert.equal(await git.getConfig("core.abbrev", { scope: "local", path: "work" }), "9");
    assert.equal(await git.getConfig("core.abbrev"), undefined);

    await files.write("work/a", "two");
    await git.add("work", { files: ["a"] });
    assert.equal((await git.status("work")).stagedCount, 1);
    await git.reset("work", { mode: "mixed" });
    assert.equal((await git.status("work")).unstagedCount, 1);
    await git.restore("work", { paths: ["a"] });
    assert.deepEqual(
      [await files.read("work/a"), (await git.status("work")).isClean],
      ["one", true],
    );

    await git.createBranch("work", "side");
    assert.deepEqual(await git.branches("work"), {
      branches: ["main", "side"],
      currentBranch: "side",
    });
    await git.checkoutBranch("work", "main");
    await git.deleteBranch("work", "side");
    assert.deepEqual((await git.branches("work")).branches, ["main"]);
    await rig.refused(git.checkoutBranch("work", "side"), "CommandExitError");
    await rig.refused(git.commit("work", "Nothing"), "CommandExitError");
    await rig.refused(git.status("/tmp"), "CommandExitError");
  });

  test("a repository is pushed, cloned and pulled, with a login too", async (rig) => {
    const sandbox = await withRepository(rig);
    const { git, files } = sandbox;
    await git.init("origin.git", { bare: true, initialBranch: "main" });
    await git.remoteAdd("work", "origin", "/home/user/origin.git");
    assert.deepEqual(
      [await git.remoteGet("work", "origin"), await git.remoteGet("work", "none")],
      ["/home/user/origin.git", undefined],
    );
    await rig.refused(git.pull("work"), "GitUpstreamError");
    await git.push("work", { remote: "origin", branch: "main" });
    await git.clone("/home/user/origin.git", { path: "copy" });
    await files.write("work/b", "more");
    await git.add("work");
    await git.commit("work", "The second");
    await git.push("work");
    await git.pull("copy");
    assert.equal(await files.read("copy/b"), "more");

    await files.write("guarded.py", GUARDED);
    await new Promise(
      (onStdout) =>
        void sandbox.commands.run("git -C origin.git update-server-info; python3 guarded.py", {
          background: true,
          onStdout,
        }),
    );
    const url = "http://127.0.0.1:8000/origin.git";
    await rig.refused(git.clone(url, { path: "refused" }), "GitAuthError");
    await git.clone(url, { path: "given", username: "name", password: "word" });
    await git.dangerouslyAuthenticate({
      username: "name",
      password: "word",
      host: "127.0.0.1:8000",
      protocol: "http",
    });
    await git.clone(url, { path: "stored" });
    assert.equal(await output(sandbox, "cat given/b stored/b"), "moremore");
  });
});

// A project that belongs to one of the user's other groups, as in a team's shared folder.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { ORDINARY, SELF, testAs } from "./support/install.mjs";
import { carrel, changes, inRepo, inSandbox, makeRepository } from "./support/review.mjs";

const TEAM = 61300;
const MEMBER =
  SELF.uid === 0
    ? { ...ORDINARY, prefix: [...ORDINARY.prefix.slice(0, -1), `--groups=${TEAM}`] }
    : null;

async function makeShared(install) {
  await makeRepository(install);
  await inRepo(install, `chgrp -R ${TEAM} .; find . -type d -exec chmod g+s {} +`);
}

testAs(MEMBER, "a review mount can change files of another group", async (install) => {
  await makeShared(install);
  await inSandbox(install, "true");
  assert.deepEqual(await changes(install), []);
  await inSandbox(
    install,
    "echo 21 >>a; chmod +x src/x; touch src/deep/new; mv lib moved; git commit -qam work",
  );
  await inRepo(install, "mkdir later gone; echo host >later/f");
  await inSandbox(install, "echo sandbox >>later/f; test -d gone");
  await inRepo(install, "rmdir gone");
  await inSandbox(install, "test ! -e gone");
  assert.deepEqual(await changes(install), [
    "added moved/l",
    "added src/deep/new",
    "deleted lib/l",
    "modified a",
    "modified later/f",
    "modified src/x",
  ]);
  await carrel(install, "apply", "c");
  assert.equal(fs.readFileSync(install.path("repo/later/f"), "utf8"), "host\nsandbox\n");
  assert.equal(String(execFileSync("find", [install.path("repo"), "!", "-gid", `${TEAM}`])), "");
});

testAs(MEMBER, "a review mount can change another group's folder deep in it", async (install) => {
  await makeRepository(install);
  await inRepo(install, `echo old >src/deep/f; chgrp -R ${TEAM} src/deep a; chmod 2775 src/deep`);
  await inSandbox(
    install,
    "echo more | tee -a a src/deep/f; mkdir src/deep/d; touch src/deep/d/new src/own",
  );
  assert.deepEqual(await changes(install), [
    "added src/deep/d/new",
    "added src/own",
    "modified a",
    "modified src/deep/f",
  ]);
  await carrel(install, "apply", "c");
  const status = (name) => fs.statSync(install.path(`repo/${name}`));
  assert.deepEqual(
    ["a", "src/deep/f", "src/deep/d", "src/deep/d/new", "src/own"].map((name) => status(name).gid),
    [TEAM, TEAM, TEAM, TEAM, MEMBER.gid],
  );
  assert.equal(status("src/deep/d").mode & 0o2000, 0o2000);
});

testAs(MEMBER, "git commits in an rw mount of another group", async (install) => {
  await makeShared(install);
  await install.output("echo 21 >>a && git commit -qam work", "--mount", "repo:/workspace:rw");
  assert.equal(await inRepo(install, "git log --format=%s; git status --short"), "work\nfirst\n");
});

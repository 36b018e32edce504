// The user's own registries and logins, which stay outside the sandbox.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import fs from "node:fs";

import { runServer } from "verdaccio";

import {
  denied,
  environment,
  listening,
  network,
  trustedCertificate,
  website,
} from "./support/boundary.mjs";
import { gitOverHttps } from "./support/git_server.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, PROGRAMS, SELF, testAs, until } from "./support/install.mjs";
import { OtherMachine } from "./support/sshd.mjs";

const EVERYTHING =
  "env; cat /proc/*/environ; find / /run/carrel /tmp ~ . -xdev -type f -not -path '/usr/*' -exec cat {} +";

/** Verdaccio, which serves only those who have logged in. */
async function privateRegistry(install) {
  const server = await runServer({
    self_path: install.folder,
    storage: install.path("storage"),
    auth: { htpasswd: { file: install.path("htpasswd") } },
    packages: { "**": { access: "$authenticated", publish: "$authenticated" } },
    uplinks: {},
    web: { enable: false },
    log: { type: "file", path: "/dev/null", level: "fatal" },
  });
  const host = `localhost:${await listening(install, server)}`;
  const account = await fetch(`http://${host}/-/user/org.couchdb.user:tester`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ name: "tester", password: randomUUID() }),
  });
  return { host, token: (await account.json()).token };
}

asOrdinaryUser("presets", (test) => {
  test("@npm installs from the user's registry with their login, and cannot publish", async (install) => {
    const { host, token } = await privateRegistry(install);
    install.env.HOME = install.folder;
    install.write(
      ".npmrc",
      `registry=http://${host}/\n//${host}/:_authToken="${token}"\nupdate-notifier=false\n`,
    );
    await onHost(
      install,
      `mkdir tiny; cd tiny; echo '{"name":"@team/tiny","version":"1.0.0"}' >package.json
       echo 'console.log("tiny")' >index.js; npm publish`,
    );
    const flags = ["-c", "c", "--allow", "@npm"];
    const installed = await install.result(
      "npm install @team/tiny >&2 && node node_modules/@team/tiny",
      ...flags,
    );
    assert.deepEqual([installed.stdout, denied(installed)], ["tiny\n", []], installed.stderr);
    assert.ok(!(await install.bash(EVERYTHING, ...flags)).bytes.includes(token));

    const published = await install.result(
      `cd node_modules/@team/tiny; npm version --no-git-tag-version patch; npm publish`,
      ...flags,
    );
    assert.match(published.stderr, /403/);
    const target = `PUT ${host}/@team/tiny`;
    assert.deepEqual(denied(published).map(decodeURIComponent), [target]);
    assert.match(
      decodeURIComponent((await install.run(["denials", "c"])).stdout),
      new RegExp(target),
    );
    assert.equal(await onHost(install, "npm view @team/tiny version"), "1.0.0\n");
    assert.match(
      (await install.run(["connections", "c", "--suggest"])).stdout,
      /allow = \["@npm"\]/,
    );

    install.write(".npmrc", `registry=http://${host}/\n//${host}/:_authToken=expired\n`);
    const expired = await install.bash(
      "npm view --no-update-notifier --prefer-online @team/tiny",
      ...flags,
    );
    assert.match(expired.stderr, /^carrel: .* answered 401, so your login is missing or wrong/m);

    const checked = await install.run(["env", "check", install.write("env.toml", network("@npm"))]);
    assert.ok(checked.stdout.includes(host) && !checked.stdout.includes(token), checked.stdout);
  });

  test("a registry's denial names its preset", async (install) => {
    const { stderr } = await install.bash("getent hosts registry.npmjs.org", "-c", "c");
    assert.match(stderr, /blocked: network registry.npmjs.org: .*carrel allow c '?@npm/);
  });

  test("a token in a registry's address stays outside", async (install) => {
    const token = randomUUID().replaceAll("-", "");
    install.env.HOME = install.folder;
    install.write(".npmrc", `registry=https://app.test/${token}/me/\n`);
    install.write(".condarc", `channels:\n  - https://app.test/t/${token}/main\n`);
    const { bytes } = await install.bash(EVERYTHING, "--allow", "@npm", "--allow", "@conda");
    assert.ok(bytes.includes("https://app.test/TOKEN-KEPT-OUTSIDE") && !bytes.includes(token));
    const checked = await install.run(["env", "check", install.write("env.toml", network("@npm"))]);
    assert.ok(
      checked.stdout.includes("a token in the path") && !checked.stdout.includes(token),
      checked.stdout,
    );
  });

  test("a project's own settings name no registry", async (install) => {
    const site = await website(install);
    await onHost(
      install,
      `mkdir user app; echo registry=http://localhost:${site.port}/ >app/.npmrc`,
    );
    install.env.HOME = install.path("user");
    const argv = [
      "exec",
      "--json",
      "--allow",
      "@npm",
      "--mount",
      ".:/app",
      "--",
      "curl",
      `localhost:${site.port}`,
    ];
    const result = JSON.parse((await install.run(argv, { cwd: install.path("app") })).stdout);
    assert.notEqual(result.exit_code, 0);
    assert.deepEqual(site.requests, []);
  });

  test("@git pushes with the user's credential helper, to that repository alone", async (install) => {
    const password = randomUUID();
    const login = Buffer.from(`tester:${password}`).toString("base64");
    const port = await gitOverHttps(
      install,
      await trustedCertificate(install, "app.test"),
      `Basic ${login}`,
    );
    const host = `app.test:${port}`;
    install.env.HOME = install.folder;
    await onHost(
      install,
      `git init -qb main --bare mine.git; git init -qb main --bare other.git
       git config --global credential.helper store; echo https://tester:${password}@${host} >.git-credentials`,
    );
    const flags = ["-c", "c", ...environment(install, network(`@git:${host}/mine`))];
    await install.output(
      `set -e; git clone https://${host}/mine.git .; head -c 3000000 /dev/urandom >large; git add large
       git -c user.name=Test -c user.email=test@example.test commit -qm pushed; git push origin HEAD:main`,
      ...flags,
    );
    assert.equal(await onHost(install, "git -C mine.git log --format=%s"), "pushed\n");
    const other = await install.result(`git push https://${host}/other.git HEAD:main`, ...flags);
    assert.deepEqual(denied(other), [`GET ${host}/other.git/info/refs`]);
    assert.equal(await onHost(install, "git -C other.git branch"), "");
    const { stderr } = await install.bash(`git ls-remote https://${host}/other.git`, ...flags);
    await onHost(install, /^carrel: blocked: .*(carrel allow .*)/m.exec(stderr)[1]);
    const fetchOther = `git ls-remote https://${host}/other.git`;
    install.write(".git-credentials", `https://tester:wrong@${host}\n`);
    assert.match((await install.bash(fetchOther, ...flags)).stderr, /answered 401/);
    install.write(".git-credentials", `https://tester:${password}@${host}\n`);
    await install.output(fetchOther, ...flags);
    const { bytes } = await install.bash(EVERYTHING, ...flags);
    assert.ok(bytes.includes(host) && !bytes.includes(password) && !bytes.includes(login));
  });
});

testAs(
  SELF.uid === 0 ? SELF : null,
  "@ssh-agent signs logins to allowed and known hosts, and nothing else",
  async (install) => {
    const [known, unknown] = [
      await OtherMachine.start(PROGRAMS, "worker"),
      await OtherMachine.start(PROGRAMS, "worker"),
    ];
    install.cleanUps.push(
      () => known.close(),
      () => unknown.close(),
    );
    fs.copyFileSync(known.path("key.pub"), unknown.path("key.pub"));
    Object.assign(install.env, { HOME: install.folder, SSH_AUTH_SOCK: install.path("agent") });
    install.spawn(["ssh-agent", "-D", "-a", install.path("agent")], { stdio: "ignore" });
    await until("the agent listens", () => fs.existsSync(install.path("agent")));
    await onHost(
      install,
      `ssh-add ${known.path("key")}; mkdir .ssh; echo "[app.test]:${known.port} $(cat ${known.path("host-key.pub")})" >.ssh/known_hosts`,
    );
    const flags = [
      "-c",
      "c",
      ...environment(
        install,
        network("@ssh-agent", `app.test:${known.port}`, `other.test:${unknown.port}`),
      ),
    ];
    assert.equal(
      await install.output(
        `ssh -o BatchMode=yes -p ${known.port} worker@app.test echo in`,
        ...flags,
      ),
      "in\n",
    );

    const elsewhere = await install.bash(
      `ssh -o BatchMode=yes -o StrictHostKeyChecking=no -p ${unknown.port} worker@other.test true`,
      ...flags,
    );
    assert.equal(elsewhere.status, 255);
    assert.match(elsewhere.stderr, /signs only logins to hosts that are allowed/);
    const misuse = `ssh-add -L >key.pub; echo text | ssh-keygen -Y sign -n git -f key.pub || echo unsigned; ssh-add -D || echo kept`;
    assert.equal(await install.output(misuse, ...flags), "unsigned\nkept\n");
    assert.match(await onHost(install, "ssh-add -l"), /ED25519/);
  },
);

// Real toolchains in a home folder, and projects whose dependencies were fetched on the host.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";

import { website } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asEachUser, asOrdinaryUser, cannotRun } from "./support/install.mjs";
import { inProject, writeFiles } from "./support/project.mjs";
import { makeRepository } from "./support/review.mjs";

const EXEC = "carrel exec --project . --fail-on-denial --";

/** Puts one of conda-forge's builds where a version manager would. False if there is none. */
async function installed(install, t, variable, place) {
  if (!process.env[variable]) return cannotRun(t, "it needs micromamba") ?? false;
  await onHost(install, `mkdir -p "$(dirname me/${place})"`);
  const copy = 'cp -al "$0" "$1" 2>/dev/null || { rm -rf "$1"; cp -a "$0" "$1"; }';
  execFileSync("sh", ["-c", copy, `${process.env[variable]}/..`, install.path(`me/${place}`)]);
  return true;
}

/** Makes the package `name` as sum.tgz, and a project whose test prints 42 and its Node. */
async function makeProjectThatUses(install, name) {
  await makeRepository(install);
  await writeFiles(install, {
    "package/package.json": JSON.stringify({ name, version: "1.0.0" }),
    "package/index.js": "module.exports = (a, b) => a + b;",
    "repo/package.json": '{"scripts": {"test": "node check.js"}}',
    "repo/check.js": `console.log(require("${name}")(40, 2), process.execPath);`,
  });
  await onHost(install, "tar -czf sum.tgz package");
}

asOrdinaryUser("a project's tests pass offline, with no other flag", (test) => {
  test("with Node from nvm, and npm's cache", async (install, t) => {
    const place = ".nvm/versions/node/v22";
    if (!(await installed(install, t, "CARREL_TEST_NODE", place))) return;
    await makeProjectThatUses(install, "sum");
    const site = await website(install, (_, out) =>
      out.end(fs.readFileSync(install.path("sum.tgz"))),
    );
    const start = `PATH=~/${place}/bin:$PATH;`;
    // The copy still names the original's file of settings, which its user may be unable to read.
    await inProject(
      install,
      `${start} OPENSSL_CONF=/dev/null npm install --no-audit --no-update-notifier http://127.0.0.1:${site.port}/sum.tgz
       OPENSSL_CONF=/dev/null npm cache add 'http://me:planted@127.0.0.1:${site.port}/other.tgz?token=planted'`,
    );
    const search = "grep -rl planted ~/.npm/_cacache | wc -l";
    assert.equal(await inProject(install, search), "1\n");
    assert.equal(await inProject(install, `${start} ${EXEC} sh -c '${search}'`), "0\n");
    const printed = `42 ${install.path(`me/${place}/bin/node`)}\n`;
    assert.equal(await inProject(install, `${start} ${EXEC} npm test --silent`), printed);
    const again = "sh -c 'rm -r node_modules; npm ci --silent --offline; npm test --silent'";
    assert.equal(await inProject(install, `${start} ${EXEC} ${again}`), printed);
  });

  test("with a virtualenv that pyenv's Python made on the host", async (install, t) => {
    const place = ".pyenv/versions/3.12";
    if (!(await installed(install, t, "CARREL_TEST_PYTHON", place))) return;
    await makeRepository(install, "echo .venv >>.gitignore");
    await writeFiles(install, {
      "repo/test_version.py": `import sys, unittest, pip
class Version(unittest.TestCase):
    def test_it(self): print(*sys.version_info[:2], sys.prefix)\n`,
    });
    await inProject(install, `~/${place}/bin/python -m venv .venv`);
    const printed = `3 12 ${install.path("repo/.venv")}\n`;
    assert.equal(await inProject(install, `${EXEC} .venv/bin/python -m unittest`), printed);
    const active = `. .venv/bin/activate; ${EXEC} sh -c 'pip --version >&2 && python -m unittest'`;
    assert.equal(await inProject(install, active), printed);
  });

  test("with Rust from conda, and crates from a mirror, and nothing is built again", async (install, t) => {
    const place = "miniforge3/envs/rust";
    if (!(await installed(install, t, "CARREL_TEST_RUST", place))) return;
    await makeRepository(install, "rm src/x; echo target >>.gitignore");
    const manifest = (name) => `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n`;
    await writeFiles(install, {
      "sum-1.0.0/Cargo.toml": manifest("sum"),
      "sum-1.0.0/src/lib.rs": "pub fn of(a: i32, b: i32) -> i32 { a + b }",
      "repo/Cargo.toml": `${manifest("app")}[dependencies]\nsum = "1"\n`,
      "repo/src/lib.rs": "#[test] fn adds() { assert_eq!(sum::of(40, 2), 42); }",
    });
    await onHost(install, "tar -czf sum.crate sum-1.0.0");
    const crate = fs.readFileSync(install.path("sum.crate"));
    const cksum = createHash("sha256").update(crate).digest("hex");
    const site = await website(install, ({ url }, out) => {
      const answers = {
        "/config.json": JSON.stringify({ dl: `http://127.0.0.1:${site.port}/crate` }),
        "/3/s/sum": JSON.stringify({ name: "sum", vers: "1.0.0", deps: [], features: {}, cksum }),
      };
      out.end(answers[url] ?? crate);
    });
    await writeFiles(install, {
      "me/.cargo/config.toml": `[source.crates-io]\nreplace-with = "mirror"
[source.mirror]\nregistry = "sparse+http://127.0.0.1:${site.port}/"\n`,
      "me/.cargo/credentials.toml": '[registry]\ntoken = "planted"\n',
    });
    const start = `PATH=~/${place}/bin:$PATH;`;
    await inProject(install, `${start} cargo test --lib`);
    const inside = await inProject(install, `${start} ${EXEC} cargo test --lib 2>&1`);
    assert.match(inside, /ok\. 1 passed/);
    assert.doesNotMatch(inside, /Compiling/);
    const again = "sh -c 'cargo clean; cargo test --lib; ls -A $CARGO_HOME'";
    const fresh = await inProject(install, `${start} ${EXEC} ${again}`);
    assert.match(fresh, /ok\. 1 passed[^]*config\.toml/);
    assert.doesNotMatch(fresh, /credentials/);
  });
});

asEachUser("npm's cache of a private registry", (test) => {
  test("a lockfile without addresses installs offline, and no login comes", async (install) => {
    await makeProjectThatUses(install, "@our/sum");
    const archive = fs.readFileSync(install.path("sum.tgz"));
    const integrity = `sha512-${createHash("sha512").update(archive).digest("base64")}`;
    let version = "1.0.0";
    const site = await website(install, (request, out) => {
      if (request.url.endsWith(".tgz")) return out.end(archive);
      const name = decodeURIComponent(request.url.split("/").at(-1));
      const dist = { integrity, tarball: `http://${request.headers.host}/npm/${name}/-/sum.tgz` };
      const versions = { [version]: { name, version, dist } };
      out.writeHead(200, { "content-type": "application/json", vary: "Authorization" });
      out.end(JSON.stringify({ name, versions, "dist-tags": { latest: version } }));
    });
    const place = `//127.0.0.1:${site.port}`;
    await writeFiles(install, {
      "me/.npmrc": `registry=http:${place}/npm/\n${place}/:_authToken=planted\nupdate-notifier=false`,
    });
    await inProject(
      install,
      `npm install --no-audit --omit-lockfile-registry-resolved @our/sum; sed -i /resolved/d *lock.json
       npm ci --no-audit
       npm view --registry http:${place}/t/planted/ other name`,
    );
    const search = "grep -rl planted ~/.npm/_cacache | wc -l";
    assert.equal(await inProject(install, search), "2\n");
    const again = `sh -ec 'rm -r node_modules; npm ci --offline --no-audit >&2; npm test --silent | cut -c-2; ${search}'`;
    assert.equal(await inProject(install, `${EXEC} ${again}`), "42\n0\n");
    assert.equal(
      await inProject(install, `${EXEC.replace(/--$/, "--allow @npm --")} ${again}`),
      "42\n0\n",
    );

    const later = `${EXEC.replace(/--$/, "-c later --")} npm view --offline later version`;
    assert.equal(await inProject(install, `npm view later name; ${later}`), "later\n1.0.0\n");
    version = "2.0.0";
    const renewed = `npm view later name; carrel sleep later >/dev/null; ${later}`;
    assert.equal(await inProject(install, renewed), "later\n2.0.0\n");
    version = "3.0.0";
    const inFork = later.replace("-c later", "-c fork");
    const forked = `npm view later name; carrel fork later fork >/dev/null; ${inFork}`;
    assert.equal(await inProject(install, forked), "later\n3.0.0\n");

    await writeFiles(install, { "me/.npmrc": `registry=http:${place}/t/planted/` });
    const count = `${EXEC.replace(/--$/, "-c bare --")} sh -c 'ls -A ~/.npm 2>/dev/null | wc -l'`;
    assert.equal(await inProject(install, count), "0\n");
  });
});

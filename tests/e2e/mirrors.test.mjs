// Real package managers install from the user's own mirrors, which want a login that stays outside.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { denied, environment, trustedCertificate, website } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, cannotRun, SELF, watch } from "./support/install.mjs";

const MICROMAMBA = "/usr/local/bin/micromamba";
const PUBLIC_HOSTS = [
  "index.crates.io",
  "static.crates.io",
  "proxy.golang.org",
  "sum.golang.org",
  "conda.anaconda.org",
  "repo.anaconda.com",
  "registry.npmjs.org",
  "deb.debian.org",
  "repo.maven.apache.org",
];
const PASSWORD = randomUUID();
const BASIC = `Basic ${Buffer.from(`tester:${PASSWORD}`).toString("base64")}`;

/** Serves the folder `mirror` over TLS, at `prefix`, to those who send `login`. Returns its URL. */
async function mirror(install, { login, prefix = "/repo" }) {
  install.env.HOME = install.folder;
  const tls = await trustedCertificate(install, "localhost");
  const { port } = await website(
    install,
    ({ url, headers }, response) => {
      if (headers.authorization !== login || !url.startsWith(`${prefix}/`))
        return response.writeHead(401).end();
      const file = install.path(`mirror${url.slice(prefix.length)}`);
      if (!fs.existsSync(file)) return response.writeHead(404).end();
      response.end(fs.readFileSync(file));
    },
    tls,
  );
  return `https://localhost:${port}${prefix}`;
}

async function assertInstalls(install, preset, script, ...flags) {
  // A client that turns to a public registry fails on loopback.
  const hosts = PUBLIC_HOSTS.map((name) => `"${name}" = "127.0.0.1"`);
  const result = await install.result(
    `set -e; ${script}; ! grep -rsq ${PASSWORD} /run/carrel/settings ~ . /proc/self/environ`,
    ...environment(install, `[network]\nallow = ["${preset}"]\nhosts = { ${hosts} }\n`),
    ...flags,
  );
  assert.deepEqual(
    [result.stdout, result.exit_code, denied(result)],
    ["tiny\n", 0, []],
    result.stdout + result.stderr,
  );
}

asOrdinaryUser("mirrors", (test) => {
  test("@crates serves cargo", async (install, t) => {
    if (!process.env.CARREL_TEST_RUST) return cannotRun(t, "it needs micromamba");
    execFileSync(
      "sh",
      [
        "-c",
        'cp -al "$0" rust 2>/dev/null || { rm -rf rust; cp -a "$0" rust; }',
        `${process.env.CARREL_TEST_RUST}/..`,
      ],
      { cwd: install.folder },
    );
    const url = await mirror(install, { login: PASSWORD });
    await onHost(
      install,
      `mkdir -p .cargo mirror/index/ti/ny tiny-1.0.0/src; echo '// tiny' >tiny-1.0.0/src/lib.rs
      printf '[package]\\nname = "tiny"\\nversion = "1.0.0"\\n' >tiny-1.0.0/Cargo.toml; tar czf mirror/tiny.crate tiny-1.0.0
      echo '{"dl":"${url}/{crate}.crate","auth-required":true}' >mirror/index/config.json
      echo '{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum <mirror/tiny.crate | cut -c-64)'"}' >mirror/index/ti/ny/tiny
      printf '[source.crates-io]\\nreplace-with = "corp"\\n[registries.corp]\\nindex = "sparse+${url}/index/"\\n' >.cargo/config.toml
      printf '[registries.corp]\\ntoken = "${PASSWORD}"\\n' >.cargo/credentials.toml`,
    );
    await assertInstalls(
      install,
      "@crates",
      `PATH=/rust/bin:$PATH; cargo init -q --vcs none --name app; echo 'tiny = "1"' >>Cargo.toml
      cargo fetch; cut -c4- ~/.cargo/registry/src/*/tiny-1.0.0/src/lib.rs`,
      "--mount",
      `${install.path("rust")}:/rust`,
    );
  });

  test("@go serves go", async (install) => {
    const url = await mirror(install, { login: BASIC });
    await onHost(
      install,
      `module=example.test/tiny; mkdir -p .config/go mirror/$module/@v $module@v1.0.0
      echo "module $module" | tee $module@v1.0.0/go.mod >mirror/$module/@v/v1.0.0.mod; echo 'package tiny' >$module@v1.0.0/tiny.go
      echo '{"Version":"v1.0.0"}' >mirror/$module/@v/v1.0.0.info
      python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive: [archive.write(name) for name in sys.argv[2:]]' mirror/$module/@v/v1.0.0.zip $module@v1.0.0/*
      printf 'GOPROXY=${url}\\nGONOSUMDB=example.test\\n' >.config/go/env; echo machine localhost login tester password ${PASSWORD} >.netrc`,
    );
    await assertInstalls(
      install,
      "@go",
      `go mod init app; go get example.test/tiny@v1.0.0; go list -f '{{.Name}}' example.test/tiny`,
    );
  });

  test("npm, pip and go find a mirror from a process that ran before its preset was allowed", async (install) => {
    install.env.HOME = install.folder;
    install.write(".npmrc", "registry=https://corp.test/npm/\n");
    install.env.PIP_INDEX_URL = "https://corp.test/simple";
    install.env.GOPRIVATE = "corp.test";
    const asking =
      "npm config get registry; pip config list | grep -o 'https://corp[a-z./]*'; go env GOPRIVATE";
    const waiting = `mkfifo go done; (read <go; (${asking}) >done) &>/dev/null &`;
    await install.output(waiting, "-c", "c");
    await install.json("allow", "c", "@packages");
    assert.equal(
      await install.output("echo >go; cat done", "-c", "c"),
      "https://corp.test/npm/\nhttps://corp.test/simple\ncorp.test\n",
    );
    await install.json("sleep", "c");
    await install.output("test ! -L ~/.npmrc && go env -w GOFLAGS=-v", "-c", "c");
    await install.json("sleep", "c");
    assert.equal(await install.output("go env GOFLAGS", "-c", "c"), "-v\n");
  });

  test("the daemon gets each variable that a preset reads, and no other", async (install) => {
    Object.assign(install.env, {
      HOME: install.folder,
      GOPRIVATE: "corp.test/*",
      CHANNEL: "https://conda.corp.test/main",
      UNRELATED: "not for the daemon",
    });
    install.write(".mambarc", "channels: [${CHANNEL}]\n");
    const script = "go env GOPRIVATE; grep -rho 'https://conda[^\"]*' /run/carrel/settings";
    assert.equal(
      await install.output(script, "--allow=@go", "--allow=@conda"),
      "corp.test/*\nhttps://conda.corp.test/main\n",
    );
    const { pid } = await install.json("status");
    assert.doesNotMatch(fs.readFileSync(`/proc/${pid}/environ`, "utf8"), /UNRELATED/);
  });

  test("@conda serves micromamba from a channel with a token in its path", async (install, t) => {
    if (!fs.existsSync(MICROMAMBA)) return cannotRun(t, "it needs micromamba");
    const url = await mirror(install, { prefix: `/t/${PASSWORD}` });
    await onHost(
      install,
      `mkdir -p mirror/main/{noarch,linux-64,linux-aarch64} info share; echo tiny >share/tiny; echo share/tiny >info/files
      record='"name":"tiny","version":"1","build":"0","build_number":0,"depends":[],"subdir":"noarch","noarch":"generic"'
      echo "{$record}" >info/index.json; package=mirror/main/noarch/tiny-1-0.tar.bz2; tar cjf $package info share
      echo '{"packages":{}}' | tee mirror/main/linux-{64,aarch64}/repodata.json
      echo '{"packages":{"tiny-1-0.tar.bz2":{'$record',"size":'$(stat -c%s $package)',"sha256":"'$(sha256sum <$package | cut -c-64)'"}}}' >mirror/main/noarch/repodata.json
      printf 'channels:\\n  - defaults\\ndefault_channels:\\n  - ${url}/main\\n' >.condarc`,
    );
    await assertInstalls(
      install,
      "@conda",
      "micromamba create -y -p ./env tiny >&2; cat env/share/tiny",
    );
  });

  test("npm follows links that hold the token of its registry's path", async (install) => {
    const url = await mirror(install, { prefix: `/${PASSWORD}/me` });
    await onHost(
      install,
      `mkdir mirror package; echo '{"name":"tiny","version":"1.0.0"}' >package/package.json
      echo 'console.log("tiny")' >package/index.js; tar czf mirror/tiny.tgz package; echo registry=${url}/ >.npmrc
      echo '{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"${url}/tiny.tgz"}}}}' >mirror/tiny`,
    );
    await assertInstalls(
      install,
      "@npm",
      "npm install --no-audit --no-update-notifier tiny >&2; node node_modules/tiny",
    );
  });

  test("@apt serves apt-get", async (install, t) => {
    if (SELF.uid !== 0) return cannotRun(t, "it needs root");
    const url = await mirror(install, { login: BASIC });
    await onHost(
      install,
      `mkdir -p mirror apt/{sources.list.d,apt.conf.d,preferences.d} tiny/DEBIAN; echo tiny >tiny/name
    printf 'Package: tiny\\nVersion: 1\\nArchitecture: all\\nMaintainer: Test\\nDescription: Tiny\\n' >tiny/DEBIAN/control
    dpkg-deb -b tiny mirror/tiny.deb; cd mirror; { cat ../tiny/DEBIAN/control; echo Filename: tiny.deb; echo Size: $(stat -c%s tiny.deb)
      echo SHA256: $(sha256sum <tiny.deb | cut -c-64); } >Packages
    echo 'deb [trusted=yes] ${url} ./' >../apt/sources.list; echo machine localhost login tester password ${PASSWORD} >../apt/auth.conf
    chmod 600 ../apt/auth.conf`,
    );
    // The daemon starts in a mount namespace whose /etc/apt is the test's.
    const start = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      'mount --bind apt /etc/apt && exec "$@"',
      "sh",
    ];
    await watch(
      install.spawn([...start, ...install.argv(["exec", "--", "true"])], {
        stdio: ["ignore", "pipe", "pipe"],
      }),
    ).ended;
    await assertInstalls(
      install,
      "@apt",
      "sudo apt-get update >&2; sudo apt-get install -y tiny >&2; cat /name",
    );
  });

  test("@maven serves mvn", async (install) => {
    const url = await mirror(install, { login: BASIC });
    const names = "<groupId>test</groupId><artifactId>tiny</artifactId><version>1</version>";
    const pom = (body) =>
      `<project><modelVersion>4.0.0</modelVersion>${body}<packaging>pom</packaging></project>`;
    await onHost(
      install,
      `mkdir -p .m2 mirror/test/tiny/1; echo '${pom(names)}' >mirror/test/tiny/1/tiny-1.pom
      echo '<settings><mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>${url}</url></mirror></mirrors>
        <servers><server><id>corp</id><username>tester</username><password>${PASSWORD}</password></server></servers></settings>' >.m2/settings.xml`,
    );
    await assertInstalls(
      install,
      "@maven",
      `echo '${pom(`<parent>${names}</parent><artifactId>app</artifactId>`)}' >pom.xml; mvn -B validate >&2; ls ~/.m2/repository/test`,
    );
  });
});

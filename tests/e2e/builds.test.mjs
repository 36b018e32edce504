import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { gzipSync } from "node:zlib";

import { environment, mount, network, website } from "./support/boundary.mjs";
import { build, importBase, SYSTEM, tryBuild, writeTree } from "./support/builds.mjs";
import { mountDisk } from "./support/capped.mjs";
import {
  digestOf,
  file,
  folder,
  layoutOf,
  on,
  onHost,
  sh,
  storedLayers,
  tar,
} from "./support/images.mjs";
import {
  asEachUser,
  asOrdinaryUser,
  assertRefused,
  SELF,
  testAs,
  until,
} from "./support/install.mjs";
import { push, startRegistry } from "./support/registry.mjs";
import { serve } from "./support/server.mjs";

const inApp = (install, script, ...flags) => sh(install, script, ...on(install, "app"), ...flags);
const names = async (install) =>
  (await install.json("image", "ls")).flatMap(({ name }) => name ?? []);

/** The configuration and the listing of an image's export, as skopeo and tar read them. */
async function exported(install, name = "app") {
  await onHost(
    install,
    `carrel image export ${name} out.tar; rm -rf out; skopeo --insecure-policy copy -q oci-archive:out.tar dir:out`,
  );
  const blob = ({ digest }) => install.path(`out/${digest.slice(7)}`);
  const manifest = JSON.parse(fs.readFileSync(install.path("out/manifest.json")));
  const lines = execFileSync("tar", ["--numeric-owner", "-tvf", blob(manifest.layers[0])], {
    encoding: "utf8",
  });
  const files = Object.fromEntries(
    lines
      .trim()
      .split("\n")
      .map((line) => line.split(/ +/))
      .map(([mode, owner, , , , path]) => [path, `${mode} ${owner}`]),
  );
  return { config: JSON.parse(fs.readFileSync(blob(manifest.config))).config, files };
}

asEachUser("image build", (test) => {
  test("each instruction has Docker's effect on the files and the settings", async (install) => {
    await importBase(install, "base", [], { Cmd: ["sh"], Labels: { old: "kept" } });
    const dockerfile = `ARG BASE=base
FROM $BASE
ARG VERSION=1 UNSET
MAINTAINER nobody
LABEL "a b"="c d" version=$VERSION
ENV GREETING="hello world" TOOLS=/opt/\${UNSET:-tools}
ENV OLDER form with spaces
WORKDIR /srv
WORKDIR app
COPY --chown=dev:staff --chmod=750 run.sh ./
COPY ["src", "lib/"]
COPY *.txt /bin/
ADD pack.tgz /unpacked
COPY pack.tgz /packed
RUN ["mkdir", "/run/app"]
RUN test "$no_proxy" = given
RUN ! grep :1000: /etc/passwd && echo node:x:1000:1000::/:/bin/sh >>/etc/passwd && chown node:1000 /run/app && rm /bin/vi
RUN mkdir /team && chgrp staff /team && chmod 2775 /team && touch /team/by-root
SHELL ["/bin/sh", "-ec"]
USER dev
RUN echo "$GREETING $VERSION $HOME $(id -u) $PWD" >~/seen && sudo touch /by-sudo ~/by-sudo && touch /team/by-user
EXPOSE 80 53/UDP
VOLUME /data
STOPSIGNAL SIGINT
HEALTHCHECK --interval=5s CMD test -e /x
ENTRYPOINT ["./run.sh"]
ONBUILD RUN touch ~/triggered
`;
    const pack = gzipSync(
      tar(folder("d", { uid: 7, gid: 8 }), file("d/f", "packed", { uid: 7, gid: 8 })),
    );
    const files = { "run.sh": "", "src/deep/a": "a", "one.txt": "1", "pack.tgz": pack };
    const built = await build(
      install,
      dockerfile,
      files,
      "--build-arg",
      "VERSION=2",
      "--build-arg",
      "no_proxy=given",
    );
    assert.match(built.stdout, /^sha256:[0-9a-f]{64}\n$/);
    assert.equal(
      await inApp(
        install,
        "cat ~/seen lib/deep/a /bin/one.txt /unpacked/d/f; echo; echo $TOOLS ${VERSION:-none} $OLDER",
      ),
      "hello world 2 /home/dev 1500 /srv/app\na1packed\n/opt/tools none form with spaces\n",
    );

    const { config, files: listed } = await exported(install);
    assert.deepEqual(config, {
      Env: [
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "GREETING=hello world",
        "TOOLS=/opt/tools",
        "OLDER=form with spaces",
      ],
      Labels: { old: "kept", "a b": "c d", version: "2" },
      User: "dev",
      WorkingDir: "/srv/app",
      Shell: ["/bin/sh", "-ec"],
      Entrypoint: ["./run.sh"],
      ExposedPorts: { "80/tcp": {}, "53/udp": {} },
      Volumes: { "/data": {} },
      StopSignal: "SIGINT",
      Healthcheck: { Test: ["CMD-SHELL", "test -e /x"], Interval: 5e9 },
      OnBuild: ["RUN touch ~/triggered"],
    });
    for (const [path, wanted] of Object.entries({
      "srv/app/run.sh": "-rwxr-x--- 1500/50",
      "srv/app/lib/deep/a": "-rw-r--r-- 0/0",
      "usr/bin/one.txt": "-rw-r--r-- 0/0",
      "unpacked/d/f": "-rw-r--r-- 7/8",
      packed: "-rw-r--r-- 0/0",
      "run/app/": "drwxr-xr-x 1000/1000",
      "home/dev/seen": "-rw-r--r-- 1500/1501",
      "by-sudo": "-rw-r--r-- 0/0",
      "home/dev/by-sudo": "-rw-r--r-- 0/0",
      "team/by-root": "-rw-r--r-- 0/50",
      "team/by-user": "-rw-r--r-- 1500/50",
      "usr/bin/vi": undefined,
      "workspace/": undefined,
      "etc/resolv.conf": undefined,
      "home/user/": undefined,
    }))
      assert.equal(listed[path], wanted, path);

    await onHost(install, "carrel image import out.tar again");
    await build(install, "FROM again\n");
    assert.equal(await inApp(install, "ls ~"), "by-sudo\nseen\ntriggered\n");
  });

  test("stages, here-documents and mounts", async (install) => {
    await importBase(install);
    const dockerfile = `FROM base AS tool
RUN <<EOF
mkdir /out
echo made >/out/tool
EOF
FROM missing.invalid/never AS unused
FROM base AS final
ARG WHO=world
COPY --from=tool /out /from-stage
COPY <<EXPANDED <<-'LITERAL' /documents/
hello "$WHO"
EXPANDED
\t$WHO
\tLITERAL
RUN cat <<A >/fed
$WHO
A
RUN <<SCRIPT
#!/bin/awk -f
BEGIN { print "awk" > "/by-awk" }
SCRIPT
RUN --mount=type=cache,target=/var/cache/x echo run >>/var/cache/x/runs; cp /var/cache/x/runs /runs
RUN --mount=source=input,target=/in/file --mount=from=tool,source=/out,target=/t,rw --mount=type=tmpfs,target=/m \\
    cat /in/file /t/tool >/bound && rm /t/tool && touch /m/x && ! touch /in/file
`;
    await build(install, dockerfile, { input: "input\n" });
    const show =
      "cat /from-stage/tool /documents/EXPANDED /documents/LITERAL /fed /by-awk /bound /runs; ls -d /in /t /m /var/cache/x 2>/dev/null || :";
    assert.equal(
      await inApp(install, show),
      'made\nhello "world"\n$WHO\nworld\nawk\ninput\nmade\nrun\n',
    );
    await build(install, dockerfile, {}, "--no-cache");
    assert.equal(await inApp(install, "cat /runs"), "run\nrun\n");
    await build(install, dockerfile, {}, "--target", "tool");
    assert.equal(await inApp(install, "cat /out/tool; test ! -e /fed"), "made\n");
  });

  test("ADD fetches a URL, and RUN connects, only where that is allowed", async (install) => {
    await importBase(install);
    const { port, requests } = await website(install);
    const url = `http://app.test:${port}/file`;
    const closed = environment(install, network());
    for (const step of [`ADD ${url} /got`, `RUN wget -O /got ${url}`]) {
      assertRefused(
        await tryBuild(install, `FROM base\n${step}`, {}, ...closed),
        1,
        "build_failed",
        /blocked.*app\.test/,
      );
      assert.deepEqual(requests.splice(0), []);
      await build(install, `FROM base\n${step}`, {}, ...closed, "--allow", `app.test:${port}`);
      assert.equal(await inApp(install, "cat /got", "--user", "root"), "served\n");
      requests.splice(0);
    }
    const open = [...closed, "--allow", `app.test:${port}`];
    await build(
      install,
      `FROM base\nADD --checksum=${digestOf("served\n")} ${url} /d/`,
      {},
      ...open,
    );
    assertRefused(
      await tryBuild(install, `FROM base\nADD --checksum=${digestOf("")} ${url} /d/`, {}, ...open),
      1,
      "build_failed",
      /has the checksum/,
    );
    assertRefused(
      await tryBuild(install, `FROM base\nRUN --network=none wget -O- ${url}`, {}, ...open),
      1,
      "build_failed",
    );
  });
});

asOrdinaryUser("image build", (test) => {
  test("a step runs again only when what it reads has changed", async (install) => {
    await importBase(install);
    const dockerfile =
      "FROM base\nCOPY lock /\nRUN echo ran-install\nCOPY . /app\nRUN echo ran-test\n";
    const files = {
      lock: "1",
      code: "1",
      ".dockerignore": "**/*.log\nsecret\nkeep/*\n!keep/this\n",
      "a/b.log": "",
      secret: "",
      "keep/this": "",
      "keep/not": "",
    };
    const ran = async (changed) =>
      (await build(install, dockerfile, changed)).stderr.match(/^ran-.*/gm)?.join() ?? "";
    assert.equal(await ran(files), "ran-install,ran-test");
    assert.equal(
      await inApp(install, "cd /app; find . -type f | sort"),
      "./.dockerignore\n./Dockerfile\n./code\n./keep/this\n./lock\n",
    );
    assert.equal(await ran({ lock: "1", secret: "changed" }), "");
    assert.equal(await ran({ code: "2" }), "ran-test");
    assert.equal(await ran({ lock: "2" }), "ran-install,ran-test");
    assert.deepEqual(await names(install), ["host", "app", "base"]);
    await install.json("gc");
    assert.equal(await inApp(install, "cat /lock"), "2");
    assert.equal(await ran({}), "ran-install,ran-test");
    await install.json("stop");
    for (const name of ["app", "base"]) await install.json("image", "rm", name);
    await install.json("gc");
    assert.deepEqual(storedLayers(install), []);
  });

  test("a Dockerfile gives the same image however it was saved", async (install) => {
    await importBase(install);
    const clean = 'FROM base\nENV A=1 \\\n    B=2\nRUN <<EOF\necho $A$B >/out\nEOF\nCMD ["sh"]\n';
    const { stdout } = await build(install, clean);
    for (const saved of [
      clean.replaceAll("\n", "\r\n"),
      `\uFEFF${clean}`,
      clean.trimEnd(),
      clean.replace(/^(FROM|ENV|RUN|CMD)/gm, (word) => `  ${word.toLowerCase()}`),
      clean.replace("\\\n", "\\  \n# why\n\n"),
      `# syntax=docker/dockerfile:1\n# escape=\`\n${clean.replace("\\", "`")}`,
    ])
      assert.equal((await build(install, saved)).stdout, stdout, saved);
  });

  test("a build that fails names its line, and leaves the name as it was", async (install) => {
    await importBase(install);
    const { stdout } = await build(install, "FROM base\nRUN echo good >/state");
    install.write("outside", "private");
    fs.symlinkSync(install.path("outside"), install.path("project/link"));
    for (const [steps, code, pattern, ...flags] of [
      ["RUNN true", "invalid_request", /Dockerfile:2: .*no instruction[^]*'run'/],
      ["RUN <<EOF\ntrue", "invalid_request", /Dockerfile:2: .*has no end/],
      ['ENV A="open', "invalid_request", /Dockerfile:2: .*closing "/],
      ["COPY ../outside /", "invalid_request", /Dockerfile:2: .*outside the context/],
      ["COPY link /", "build_failed", /no 'link' to copy/],
      [
        "COPY --from=later / /\nFROM base AS later\nCOPY --from=0 / /",
        "invalid_request",
        /not an earlier stage/,
      ],
      ["USER ghost\nRUN true", "invalid_request", /Dockerfile:3: .*no user 'ghost'/],
      ["RUN --security=insecure true", "invalid_request", /--security/],
      [
        "\nRUN echo the cause; exit 7",
        "build_failed",
        /Dockerfile:3: .*status 7.*ends: the cause/,
        "-q",
      ],
      ["RUN sleep 600", "build_failed", /timed_out[^]*--timeout/, "--timeout", "200ms"],
    ])
      assertRefused(await tryBuild(install, `FROM base\n${steps}`, {}, ...flags), 1, code, pattern);
    assertRefused(
      await tryBuild(install, Buffer.from("\uFEFFFROM base", "utf16le")),
      1,
      "invalid_request",
      /UTF-16/,
    );
    assertRefused(
      await tryBuild(install, "# Old\rFROM base\r"),
      1,
      "invalid_request",
      /carriage return/,
    );
    const app = (await install.json("image", "ls")).find(({ name }) => name === "app");
    assert.equal(`${app.digest}\n`, stdout);
  });

  test("arguments reach a child stage, a glob may match nothing or a link, and a mount point leaves no trace", async (install) => {
    await importBase(install);
    writeTree(install, "project", {
      "shared/a.yml": "linked\n",
      "conf/b.txt": "",
      ".containerignore": "shared/private",
      "shared/private": "",
    });
    fs.symlinkSync("../shared/a.yml", install.path("project/conf/a.yml"));
    await build(
      install,
      `FROM base AS parent
ARG V=inherited
FROM parent
COPY conf/*.yml .npmrc* /c/
COPY absent* /c/
COPY shared /shared
RUN --mount=type=cache,target=/data/cache echo $V >/v && chmod 777 /data`,
    );
    assert.equal(
      await inApp(install, "cat /v /c/*; stat -c %a /data; ls -A /data; ls /shared"),
      "inherited\nlinked\n777\na.yml\n",
    );
  });

  test("an environment's build shows a sandbox nothing that its mounts do not", async (install) => {
    await importBase(install);
    writeTree(install, "private", { key: "private" });
    writeTree(install, "project", {
      Dockerfile: "FROM base\nCOPY . /copied",
      "app/.env": "private",
      "app/code": "",
    });
    const flags = environment(
      install,
      'build = { dockerfile = "project/Dockerfile", context = "project/app" }\n',
      mount("project", "/workspace", 'mode = "rw"\nhide = ["app/.env"]'),
    );
    assert.equal(
      await sh(
        install,
        "ls -A /copied; (echo RUN id >>Dockerfile) 2>/dev/null || echo refused",
        ...flags,
      ),
      "code\nrefused\n",
    );
    fs.renameSync(install.path("project/app"), install.path("project/moved"));
    fs.symlinkSync("../private", install.path("project/app"));
    assertRefused(
      await install.bash("true", ...flags),
      125,
      "invalid_environment",
      /through the link/,
    );
  });

  test("a caller that leaves ends the step", async (install) => {
    install.env.CARREL_POOL = "0";
    await importBase(install);
    writeTree(install, "project", { Dockerfile: "FROM base\nRUN echo started; sleep 600" });
    const running = install.start(["image", "build", "project", "-t", "app"]);
    let said = "";
    running.child.stderr.on("data", (chunk) => (said += chunk));
    await until("it has started", () => /^started/m.test(said));
    running.child.kill("SIGINT");
    await until("nothing is left", () => install.stored("scratch").length === 0);
    assert.deepEqual(await names(install), ["host", "base"]);
  });

  test("an environment's image is pulled or built at an admin's first use, and after an edit", async (install) => {
    const registry = await startRegistry(install);
    const base = await push(
      install,
      layoutOf([tar(SYSTEM, file("version", "pulled"))]),
      `${registry}/base:1`,
    );
    assert.equal(await sh(install, "cat /version", ...on(install, base)), "pulled");
    await install.json("image", "rm", base);
    writeTree(install, "project", {
      Dockerfile: `FROM ${base}\nARG WORD\nCOPY data /\nRUN echo ran-$WORD\n`,
      data: "1",
      "env.toml": '[build]\ndockerfile = "Dockerfile"\nargs = { WORD = "step" }\n',
    });
    const use = () =>
      install.run(["exec", "-e", "project/env.toml", "--", "cat", "/data", "-"], { input: "!" });
    assert.match(
      (await install.json("env", "check", "project/env.toml")).warnings.join(),
      /not built yet/,
    );
    const first = await use();
    assert.equal(first.stdout, "1!");
    assert.match(first.stderr, /^ran-step$/m);
    await install.json("gc");
    assert.deepEqual(await use().then(({ stdout, stderr }) => [stdout, stderr]), ["1!", ""]);
    writeTree(install, "project", { data: "2" });
    assert.equal((await use()).stdout, "2!");
  });

  test("a server builds and exports for an admin alone", async (install) => {
    const server = await serve(install);
    await importBase(install);
    const as = async (...scope) => ({
      env: { CARREL_URL: server.url, CARREL_TOKEN: (await server.as(...scope)).token },
    });
    writeTree(install, "project", {
      Dockerfile: "FROM base\nCOPY data /\n",
      data: "sent",
      "env.toml": 'build.dockerfile = "Dockerfile"',
    });
    for (const args of [
      ["build", "project", "-t", "app"],
      ["export", "base"],
    ])
      assertRefused(
        await install.run(["image", ...args], await as("--tenant", "other")),
        1,
        "forbidden",
      );
    const admin = await as("--admin");
    const used = await install.run(["exec", "-e", "project/env.toml", "--", "cat", "/data", "-"], {
      ...admin,
      input: "!",
    });
    assert.equal(used.stdout, "sent!", used.stderr);
    const { bytes } = await install.run(["image", "export", "base"], admin);
    assert.match(execFileSync("tar", ["-t"], { input: bytes, encoding: "utf8" }), /^oci-layout\n/);
  });
});

testAs(
  SELF.uid === 0 ? SELF : null,
  "a build that fills the disk says so, and stores no image",
  async (install) => {
    const disk = mountDisk(install, install.path("disk.img"), 64 * 2 ** 20);
    install.cleanUps.push(() => execFileSync("umount", ["--lazy", disk]));
    await importBase(install);
    const result = await tryBuild(install, "FROM base\nCOPY large /\n", {
      large: Buffer.alloc(16 * 2 ** 20, 1),
    });
    assertRefused(result, 1, "io_error", /Dockerfile:2: .*(space|full)/i);
    assert.deepEqual(await names(install), ["host", "base"]);
    await build(install, "FROM base\nRUN true\n");
  },
);

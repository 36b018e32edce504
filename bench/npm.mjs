// `npm ci` of tests/harness/project through the preset @npm and on the host, from a mirror on
// loopback that speaks TLS. Usage: npm.mjs. CARREL_TEST_PROGRAMS names the programs' folder.
import assert from "node:assert/strict";
import fs from "node:fs";

import { trustedCertificate, website } from "../tests/e2e/support/boundary.mjs";
import { Install, ORDINARY } from "../tests/e2e/support/install.mjs";
import { projectPackages } from "../tests/harness/support/packages.mjs";
import { median } from "./rpc.mjs";

const ROUNDS = 9;
const TARGET = 1.15;
const PROJECT = new URL("../tests/harness/project/", import.meta.url);
// A new folder and an empty cache each time, so that every package is downloaded.
const INSTALLING = `cd "$(mktemp -dp .)" && cp ../package*.json . &&
  npm ci --cache cache --no-audit --no-fund --no-update-notifier`;

const files = new Map(projectPackages().map(({ route, file }) => [route, fs.readFileSync(file)]));
const install = new Install(ORDINARY);
try {
  const { port, requests } = await website(
    install,
    ({ url }, response) => response.writeHead(files.has(url) ? 200 : 404).end(files.get(url)),
    await trustedCertificate(install, "localhost"),
  );
  install.env.HOME = install.folder;
  install.write(
    ".npmrc",
    `registry=https://localhost:${port}/\ncafile=${install.env.SSL_CERT_FILE}\n`,
  );
  await install.host("mkdir app");
  for (const name of ["package.json", "package-lock.json"]) {
    install.write(`app/${name}`, fs.readFileSync(new URL(name, PROJECT)));
  }
  const mount = `--mount=${install.path("app")}:/workspace:rw`;
  await install.output("true", "-c", "c", "--allow=@npm", mount);

  const timed = async (work) => {
    await install.host("sync");
    requests.length = 0;
    const began = performance.now();
    const { status, stderr } = await work();
    const took = performance.now() - began;
    assert.equal(status, 0, stderr);
    assert.equal(new Set(requests.map(({ url }) => url)).size, files.size);
    return took;
  };
  const times = [];
  for (let round = -1; round < ROUNDS; round++) {
    const ours = await timed(() => install.bash(INSTALLING, "-c", "c"));
    const peer = await timed(() => install.host(`cd app && ${INSTALLING}`));
    if (round >= 0) times.push([ours, peer]);
  }
  const [inside, outside] = [0, 1].map((side) => median(times.map((pair) => pair[side])));
  const verdict = inside / outside > TARGET ? "MISSED" : "met";
  console.log(
    `npm ci of ${files.size} packages: ${inside.toFixed(0)} ms, on the host ${outside.toFixed(0)} ms, ` +
      `ratio ${(inside / outside).toFixed(2)} (target ${TARGET}: ${verdict})`,
  );
} finally {
  await install.close();
}

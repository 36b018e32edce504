// A build against buildah, a cached build against the first, and apt-get against a plain chroot,
// for an ordinary user's daemon and for root's. The peers need root.
// Usage: builds.mjs [ROUNDS]. CARREL_TEST_PROGRAMS names the programs' folder.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";

import { ADD_DEBIAN, withBuildah } from "../tests/e2e/support/buildah.mjs";
import { build, writeTree } from "../tests/e2e/support/builds.mjs";
import { HAS_DEBIAN, importDebian, ROOT_TAR } from "../tests/e2e/support/debian.mjs";
import { on, onHost } from "../tests/e2e/support/images.mjs";
import { Install, ORDINARY, SELF } from "../tests/e2e/support/install.mjs";

const ROUNDS = Number(process.argv[2] ?? 5);
const STEPS = 20;
const FILES = 1000;
const APT_INSTALL = "apt-get install -qq -y /many.deb";

function refuse(reason) {
  console.error(`bench builds: ${reason}`);
  process.exit(1);
}
if (!Number.isInteger(ROUNDS) || ROUNDS < 1) refuse("the number of rounds must be 1 or more");
if (SELF.uid !== 0) refuse("buildah and chroot need root");
if (!HAS_DEBIAN) refuse("run scripts/debian-mirror.sh first");

/** Each round has steps of its own, which no cache holds yet. */
function dockerfile(round) {
  const steps = Array.from({ length: STEPS }, (_, i) => `RUN echo ${round} >/file-${i}\n`);
  return `FROM debian\n${steps.join("")}`;
}

function makePackage(install) {
  const files = Array.from({ length: FILES }, (_, i) => [
    `usr/share/many/${i % 20}/${i}`,
    `line of file ${i}\n`.repeat(200),
  ]);
  writeTree(install, "many", {
    "DEBIAN/control": `Package: many\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: files\n`,
    ...Object.fromEntries(files),
  });
  execFileSync("dpkg-deb", ["--build", install.path("many"), install.path("root/many.deb")]);
  return fs.readFileSync(install.path("root/many.deb"));
}

const peers = new Install(SELF);
const daemons = { "an ordinary user's": new Install(ORDINARY), "root's": new Install(SELF) };
const times = {};

async function time(label, work) {
  // What the work before left unwritten would otherwise be charged to this one's fsync.
  execFileSync("sync", ["--file-system", peers.folder]);
  const began = performance.now();
  await work();
  (times[label] ??= []).push(performance.now() - began);
}

function report(work, ours, theirs, peer, most) {
  const median = (label) => times[label].sort((a, b) => a - b)[Math.floor(ROUNDS / 2)];
  const ratio = median(ours) / median(theirs);
  console.log(
    `  ${work}: ${median(ours).toFixed(0)} ms, ${peer} ${median(theirs).toFixed(0)} ms, ` +
      `${ratio.toFixed(2)} x (at most ${most})${ratio > most ? " MISSED" : ""}`,
  );
}

try {
  await withBuildah(peers, ADD_DEBIAN);
  await onHost(peers, `mkdir root; tar -xf '${ROOT_TAR}' -C root`);
  const inChroot = (command) => onHost(peers, `TMPDIR=/tmp chroot root ${command}`);
  const deb = makePackage(peers);
  for (const install of Object.values(daemons)) {
    await importDebian(install);
    await build(install, "FROM debian\nCOPY many.deb /\n", { "many.deb": deb }, "-q");
    fs.rmSync(install.path("project/many.deb"));
  }

  for (let round = 0; round < ROUNDS; round++) {
    writeTree(peers, "steps", { Dockerfile: dockerfile(round) });
    await time("buildah", () => withBuildah(peers, "build --quiet --layers --tag steps steps"));
    await time("chroot", () => inChroot(APT_INSTALL));
    await inChroot("dpkg --purge many");
    // Each sandbox starts without apt's cache.
    await inChroot("apt-get clean");

    for (const [whose, install] of Object.entries(daemons)) {
      writeTree(install, "steps", { Dockerfile: dockerfile(round) });
      for (const label of ["first", "cached"])
        await time(`${whose} ${label}`, () =>
          onHost(install, "carrel image build steps -t steps -q"),
        );
      // A conversation, because fsync does nothing in a throwaway sandbox.
      await install.output("true", "-c", "c", ...on(install, "app"));
      await time(`${whose} apt`, () => install.output(`sudo ${APT_INSTALL}`, "-c", "c"));
      await install.json("rm", "c", "--force");
    }
  }

  const peer = execFileSync("buildah", ["--version"], { encoding: "utf8" }).split(" (")[0];
  console.log(
    `Linux ${os.release()}, ${os.availableParallelism()} CPUs, ${peer}; medians of ${ROUNDS}`,
  );
  for (const whose of Object.keys(daemons)) {
    console.log(`With ${whose} daemon:`);
    report(`a build of ${STEPS} short steps`, `${whose} first`, "buildah", "buildah", 0.5);
    report("the same, all cached", `${whose} cached`, `${whose} first`, "the first", 0.1);
    report(`apt-get install of ${FILES} files`, `${whose} apt`, "chroot", "a chroot", 1.3);
  }
} finally {
  await Promise.all([peers, ...Object.values(daemons)].map((install) => install.close()));
}

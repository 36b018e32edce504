// The packages that the harnesses and the sample project pin, and where the tests keep them.
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const CACHE = path.join(
  process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"),
  "carrel-harness-packages",
);

const readPins = (file) =>
  JSON.parse(fs.readFileSync(new URL(`../../../${file}`, import.meta.url)));

/** `route` is its path on a mirror. `file` is its place in the cache, which its hash decides. */
function describePackage(url, algorithm, hex) {
  const file = path.join(CACHE, `${algorithm}-${hex}`);
  return { url, route: new URL(url).pathname, algorithm, hex, file };
}

const fits = ({ os: systems = ["linux"], cpu = [process.arch], libc = ["glibc"] }) =>
  systems.includes("linux") && cpu.includes(process.arch) && libc.includes("glibc");

const condaPackages = (pins) =>
  pins["linux-64"].map(({ url, sha256 }) => describePackage(url, "sha256", sha256));

export const nodePackages = () => condaPackages(readPins("harnesses/node.json"));

export const interpreterPackages = () =>
  Object.values(readPins("interpreter/packages.json")).flatMap(condaPackages);

const lockedPackages = (folder) =>
  Object.values(readPins(`${folder}/package-lock.json`).packages)
    .filter((entry) => entry.resolved && fits(entry))
    .map(({ resolved, integrity }) => {
      const [algorithm, base64] = integrity.split("-");
      return describePackage(resolved, algorithm, Buffer.from(base64, "base64").toString("hex"));
    });

export const npmPackages = (harness) => lockedPackages(`harnesses/${harness}`);

export const projectPackages = () => lockedPackages("tests/harness/project");

export const packagesOf = (name) =>
  name === "interpreter" ? interpreterPackages() : [...nodePackages(), ...npmPackages(name)];

export const hasPinnedHash = ({ algorithm, hex }, file) =>
  fs.existsSync(file) && createHash(algorithm).update(fs.readFileSync(file)).digest("hex") === hex;

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { describe } from "node:test";
import { gzipSync } from "node:zlib";

import { ORDINARY, testAs, until } from "./install.mjs";

const BLOCK = 512;
const OCI = "application/vnd.oci.image";

export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;
export const END = Buffer.alloc(2 * BLOCK);

/** Declares a group of tests of what is the same whoever runs the daemon. */
export function asOneUser(title, declare) {
  describe(title, { concurrency: 2 }, () => declare((name, body) => testAs(ORDINARY, name, body)));
}

export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
export const packWith = (program, input) =>
  execFileSync(program, ["-1"], { input, maxBuffer: Infinity });

/** A copy with one bit changed. A negative `index` counts from the end. */
export function altered(bytes, index) {
  const copy = Buffer.from(bytes);
  copy[index < 0 ? copy.length + index : index] ^= 1;
  return copy;
}

// Written by hand, because tar(1) will not make the entries that must be refused.
function entry(type, name, { content = "", target = "", mode = 0o644, uid = 0, gid = 0 }) {
  const body = Buffer.from(content);
  const header = Buffer.alloc(BLOCK);
  const octal = (value, at, width) => header.write(value.toString(8).padStart(width, "0"), at);
  assert.ok(Buffer.from(name).length <= 100 && target.length <= 100);
  Buffer.from(name).copy(header);
  [mode, uid, gid].forEach((value, i) => octal(value, 100 + 8 * i, 7));
  octal(body.length, 124, 11);
  octal(1e9, 136, 11);
  header.write(`${" ".repeat(8)}${type}${target}`, 148);
  header.write("ustar\x0000", 257);
  const checksum = header.reduce((sum, byte) => sum + byte);
  octal(checksum, 148, 7);
  return Buffer.concat([header, body, Buffer.alloc(-body.length & (BLOCK - 1))]);
}

export const file = (name, content, more) => entry("0", name, { content, ...more });
export const hardLink = (name, target) => entry("1", name, { target });
export const link = (name, target) => entry("2", name, { target, mode: 0o777 });
export const folder = (name, more) => entry("5", name, { mode: 0o755, ...more });
export const tar = (...entries) => Buffer.concat([...entries.flat(), END]);

/** The entries of a system with neither bash nor a C library. */
export const BUSYBOX = [
  folder("bin"),
  file("bin/busybox", fs.readFileSync("/bin/busybox"), { mode: 0o755 }),
  ..."sh cat ls stat find sort mkdir rm chmod"
    .split(" ")
    .map((name) => link(`bin/${name}`, "busybox")),
];
export const BASE = tar(BUSYBOX);

/** A root file system whose /version holds `version`. */
export const rootOf = (version) => tar(BUSYBOX, file("version", version));

/** An OCI layout in the making. */
export class Layout {
  /** From a path in the layout to its bytes. */
  files = new Map([["oci-layout", '{"imageLayoutVersion":"1.0.0"}']]);
  #listed = [];

  static pathOf = (digest) => `blobs/${digest.replace(":", "/")}`;

  #blob(type, content) {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    this.files.set(Layout.pathOf(digestOf(bytes)), bytes);
    return { mediaType: `${OCI}.${type}`, digest: digestOf(bytes), size: bytes.length };
  }

  #document(type, content) {
    return this.#blob(type, { schemaVersion: 2, mediaType: `${OCI}.${type}`, ...content });
  }

  /** Stores an image of these tars, and returns its manifest's descriptor. */
  image(
    layers,
    { Env, config, architecture = ARCHITECTURE, digests = layers.map(digestOf), zstd } = {},
  ) {
    const platform = { os: "linux", architecture };
    const rootfs = { type: "layers", diff_ids: digests };
    const manifest = this.#document("manifest.v1+json", {
      config: this.#blob("config.v1+json", { ...platform, config: { Env, ...config }, rootfs }),
      layers: layers.map((layer) =>
        zstd
          ? this.#blob("layer.v1.tar+zstd", packWith("zstd", layer))
          : this.#blob("layer.v1.tar+gzip", gzipSync(layer, { level: 1 })),
      ),
    });
    return { ...manifest, platform };
  }

  index(...manifests) {
    return this.#document("index.v1+json", { manifests });
  }

  tag(name, { mediaType, digest, size }) {
    const annotations = { "org.opencontainers.image.ref.name": name };
    this.#listed.push({ mediaType, digest, size, annotations });
    this.files.set("index.json", JSON.stringify({ schemaVersion: 2, manifests: this.#listed }));
    return this;
  }

  tar() {
    return tar([...this.files].map(([name, content]) => file(name, content)));
  }

  writeTo(install, name) {
    fs.mkdirSync(install.path(`${name}/blobs/sha256`), { recursive: true });
    for (const [path, content] of this.files) install.write(`${name}/${path}`, content);
    return name;
  }
}

/** A layout of one image, with its manifest's `digest`. */
export function layoutOf(layers, options) {
  const layout = new Layout();
  const manifest = layout.image(layers, options);
  return Object.assign(layout.tag("latest", manifest), { digest: manifest.digest });
}

export function importImage(install, name, archive) {
  return install.json("image", "import", install.write("archive", archive), name);
}

/** The flags that choose an environment with this image. */
export function on(install, image) {
  return ["-e", install.write(`on-${digestOf(image).slice(-8)}.toml`, `image = "${image}"\n`)];
}

/** Runs a script that must succeed with the image's own sh. Returns its output. */
export async function sh(install, script, ...flags) {
  const result = await install.run(["exec", ...flags, "--", "sh", "-ec", script]);
  assert.equal(result.status, 0, result.stdout + result.stderr);
  return result.stdout;
}

export const versionOf = (install, image) => sh(install, "cat /version", ...on(install, image));

/** Runs a script that must succeed on the host, with the programs' caches kept in the install. */
export async function onHost(install, script) {
  const result = await install.host(`set -eo pipefail; export HOME=$PWD TMPDIR=$PWD; ${script}`);
  assert.equal(result.status, 0, result.stdout + result.stderr);
  return result.stdout;
}

export const storedLayers = (install) =>
  install.stored("layers").filter((name) => !name.includes("."));

export const draftsAreGone = (install) =>
  until("no draft is left", () => install.stored("scratch").length === 0);

/** All that a refused image must leave as it was. It needs a daemon with no pool. */
export async function holdings(install) {
  return {
    images: await install.json("image", "ls"),
    layers: install.stored("layers").filter((name) => !name.endsWith(".unsynced")),
    drafts: install.stored("scratch"),
  };
}

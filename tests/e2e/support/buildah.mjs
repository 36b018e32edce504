// Debian's buildah as a peer, with a store of its own and no registry. It needs root.
import assert from "node:assert/strict";
import fs from "node:fs";

import { ROOT_TAR } from "./debian.mjs";
import { watch } from "./install.mjs";

const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/**
 * Runs a script that must succeed, as root in the install's folder. There `buildah` uses that
 * folder's store, and `build` needs no container runtime. What the script mounts goes with it.
 */
export async function withBuildah(install, script) {
  fs.mkdirSync(install.path("buildah"), { recursive: true });
  const prelude = `set -eo pipefail; export TMPDIR=$PWD/buildah
    buildah() { command buildah --root $TMPDIR/store --runroot $TMPDIR/run --storage-driver overlay "$@"; }
    build() {
      # Now and then the kernel refuses to seal buildah's copy of itself, with EBUSY.
      for _ in 1 2 3; do
        buildah build --pull-never --isolation chroot "$@" 2>$TMPDIR/errors && return
        grep -q 'sealing memfd' $TMPDIR/errors || break
      done
      cat $TMPDIR/errors >&2; return 1
    }`;
  const child = install.spawn(["unshare", "--mount", "bash", "-c", `${prelude}\n${script}`], {
    env: { ROOT_TAR },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const result = await watch(child).ended;
  assert.equal(result.status, 0, result.stderr);
  return result.stdout;
}

/** A script that gives that store the Debian root, as the image `debian`. */
export const ADD_DEBIAN = `made=$(buildah from scratch); buildah add --quiet $made "$ROOT_TAR" / >&2
  buildah config --env PATH=${PATH} $made; buildah commit --quiet --rm $made debian >&2`;

#!/usr/bin/env bash
# Usage: console.sh build   Leave the web console's files in build/console/
#        console.sh lint    Check its types
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

hash_inputs() {
  find console package-lock.json scripts/console.sh -name node_modules -prune -o -type f -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum
}

build() {
  local inputs stamp=build/console.inputs fresh=build/console.new
  inputs=$(hash_inputs)
  if [[ -f build/console/index.html && -f $stamp && $(<"$stamp") == "$inputs" ]]; then return; fi
  need_node_modules
  say "building the console"
  # Beside the old files, so that a failed build leaves those whole.
  npx vite build console --outDir "$PWD/$fresh" --emptyOutDir --logLevel warn >&2
  find "$fresh" -type f -regex '.*\.\(html\|js\|css\|svg\|txt\)' -exec gzip -9 --keep --no-name {} +
  chmod -R a+rX "$fresh"
  rm -rf build/console
  mv "$fresh" build/console
  echo "$inputs" >"$stamp"
}

case ${1:-} in
  build) build ;;
  lint)
    need_node_modules
    npx tsc --project console
    ;;
  *) die "usage: scripts/console.sh build|lint" ;;
esac

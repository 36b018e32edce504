#!/usr/bin/env bash
# Runs tests/soak. With options, once, as they say. Without, 100,000 cycles and some under sanitizers.
# Usage: soak.sh [--build release|sanitize|thread] [OPTION_OF_RUN.MJS...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

# soak BUILD OPTION...
soak() {
  local build=$1 sanitized=()
  shift
  [[ $build == release ]] || sanitized=(--sanitized)
  if [[ $build == thread ]]; then
    # Of the programs that the soak runs, only the daemon has threads.
    build_programs release
    stage_programs release
    configure_everything thread
    cmake --build build/thread --parallel "$(nproc)" --target carreld >&2
    install -m 755 build/thread/bin/carreld "$STAGE"
  else
    build_programs "$build"
    stage_programs "$build"
  fi
  say "soaking the $build build: $*"
  CARREL_TEST_PROGRAMS=$STAGE node tests/soak/run.mjs "${sanitized[@]}" "$@"
}

((EUID == 0)) || die "the soak needs root, for a file system and cgroups of its own"
need_packages e2fsprogs
if [[ ${1:-} == --build ]]; then
  [[ ${2:-} =~ ^(release|sanitize|thread)$ ]] || die "--build takes release, sanitize or thread"
  soak "${@:2}"
elif (($# > 0)); then
  soak release "$@"
else
  soak release --as user --cycles 50000 --seed 1
  soak release --as root --cycles 50000 --seed 2
  soak sanitize --cycles 3000 --seed 3
  soak thread --cycles 3000 --seed 4
fi

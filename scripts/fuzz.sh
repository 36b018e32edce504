#!/usr/bin/env bash
# Runs each libFuzzer target for CARREL_FUZZ_SECONDS, ten minutes by default. Usage: fuzz.sh [TARGET...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

fuzz_one() {
  local folder=build/fuzz/runs/$1
  mkdir -p "$folder/corpus"
  if CARREL_FUZZ_TARGET=$1 CARREL_FUZZ_CORPUS=$folder/corpus build/fuzz/bin/carrel-fuzz \
    -max_total_time="${CARREL_FUZZ_SECONDS:-600}" -timeout=10 -rss_limit_mb=2048 -max_len=4096 \
    -artifact_prefix="$folder/" "$folder/corpus" &>"$folder/log"; then
    echo "$1: clean. $(tail -n 1 "$folder/log")"
  else
    tail -n 40 "$folder/log"
    echo "$1: FAILED. Fix it, and add the input to the target's seeds. The log is $folder/log"
    return 1
  fi
}
export -f fuzz_one

need_build_packages clang-19 libclang-rt-19-dev
configure fuzz
cmake --build build/fuzz --parallel "$(nproc)" --target carrel-fuzz >&2
targets=("$@")
(($# > 0)) || mapfile -t targets < <(CARREL_FUZZ_TARGET='' build/fuzz/bin/carrel-fuzz)
((${#targets[@]} > 0)) || die "the fuzzer lists no targets"
# shellcheck disable=SC2016
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz_one "$0"' || exit 1

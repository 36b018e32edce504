#!/usr/bin/env bash
# Runs the unit and end-to-end tests on each build.
# Usage: test.sh [END_TO_END_FILE...|--cluster|--sanitize]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

passed=0
failed=0
skipped=0
# What starts the runner.
around=()

# tally STATUS PASSED FAILED SKIPPED
tally() {
  passed=$((passed + $2))
  skipped=$((skipped + $4))
  # A runner that crashed, or found nothing to run, has failed without saying so.
  if (($3 == 0 && ($1 != 0 || $2 + $4 == 0))); then failed=$((failed + 1)); fi
  failed=$((failed + $3))
}

# The number that follows a pattern in a report, or 0.
count() { sed -nE "s/^$1 ([0-9]+).*/\1/p" "$2" | tail -n 1 | grep . || echo 0; }

run_unit_tests() {
  local report=build/$1/unit.log status=0
  RC_PARAMS=${RC_PARAMS:-seed=20260101} "build/$1/tools/carrel-unit-tests" 2>&1 |
    tee "$report" | grep -Ev '^(\[ RUN|\[ +OK|\[-|$)' || status=$?
  tally "$status" "$(count '\[  PASSED  \]' "$report")" "$(count '\[  FAILED  \]' "$report")" 0
}

# run_with NODE BUILD FILE...
run_with() {
  local node=$1 build=$2 report=build/$2/e2e.tap status=0
  shift 2
  (($# > 0)) || return 0
  stage_programs "$build"
  : >"$report"
  CARREL_TEST_PROGRAMS=$STAGE "${around[@]}" "$node" --test --test-concurrency=2 \
    --test-reporter=spec --test-reporter-destination=stdout \
    --test-reporter=tap --test-reporter-destination="$report" "$@" </dev/null || status=$?
  tally "$status" "$(count '# pass' "$report")" \
    "$(($(count '# fail' "$report") + $(count '# cancelled' "$report")))" \
    "$(count '# skipped' "$report")"
}

run_end_to_end_tests() {
  local build=$1 file sdk_tests=() others=()
  shift
  for file in "$@"; do
    if [[ $(realpath -m "$file") == "$(realpath tests/e2b)"/* ]]; then sdk_tests+=("$file"); else others+=("$file"); fi
  done
  if ((${#sdk_tests[@]} > 0)); then need_new_node; fi
  run_with node "$build" "${others[@]}"
  run_with "${NEW_NODE:-}" "$build" "${sdk_tests[@]}"
}

# Each server that these tests start is three nodes, which take turns with its requests.
run_spread_tests() {
  if [[ -z $CARREL_TEST_WEED ]]; then
    say "the tests across nodes need SeaweedFS, from micromamba"
    if [[ -n ${CI:-} ]]; then failed=$((failed + 1)); else skipped=$((skipped + 1)); fi
    return
  fi
  local around=(node tests/cluster/support/run-spread.mjs)
  run_end_to_end_tests "$@"
}

run_sanitized() {
  need_harness_packages tests/harness/short.test.mjs
  build_everything sanitize
  run_unit_tests sanitize
  run_end_to_end_tests sanitize "$@" tests/cluster/nodes.test.mjs tests/harness/short.test.mjs
}

# Downloads what these test files install, so that the tests themselves need only loopback.
need_harness_packages() {
  local file chosen harnesses=()
  read -ra chosen <<<"${CARREL_TEST_HARNESSES:-claude codex pi}"
  for file in "$@"; do
    [[ $(realpath -m "$file") == "$(realpath tests/harness)"/* ]] || continue
    file=$(basename "$file" .test.mjs)
    case $file in
      install | short) harnesses+=(pi) ;;
      project) harnesses+=(project "${chosen[@]}") ;;
      *) if [[ -d harnesses/$file ]]; then harnesses+=("$file"); else harnesses+=("${chosen[@]}"); fi ;;
    esac
  done
  if ((${#harnesses[@]} > 0)); then node scripts/fetch-harnesses.mjs "${harnesses[@]}"; fi
}

need_packages git make python3 tmux procps skopeo apache2-utils busybox-static zstd \
  xz-utils e2fsprogs curl openssl chromium jq zsh fish mandoc python3-pip python3-pytest
need_unpacked docker-registry /usr/bin/docker-registry
need_sshd
need_cluster_servers
need_node_modules
# Tests and their sandboxes look for Node in /usr/bin, wherever this shell finds its own.
[[ -x /usr/bin/npm ]] || need_packages nodejs npm

npx tsc --project examples/chat-backend
build_everything release
if [[ ${1:-} == --cluster ]]; then
  CARREL_TEST_KUBERNETES=$(need_conda kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd)
  export CARREL_TEST_KUBERNETES CARREL_TEST_ROUNDS=${CARREL_TEST_ROUNDS:-5}
  run_end_to_end_tests release tests/cluster/{.,long}/*.test.mjs
  run_spread_tests release tests/e2e/{http,mcp,tenants,approvals,turns}.test.mjs \
    tests/e2b/{commands,files,lifetime,network,wire}.test.mjs
elif [[ ${1:-} == --sanitize ]]; then
  run_sanitized tests/{e2e,e2b}/*.test.mjs
elif (($# > 0)); then
  need_harness_packages "$@"
  run_end_to_end_tests release "$@"
else
  harness_tests=(tests/harness/{claude,codex,pi,install,project,profiles,faults-short}.test.mjs)
  need_harness_packages "${harness_tests[@]}"
  make_package >/dev/null
  run_unit_tests release
  run_end_to_end_tests release tests/{e2e,e2b,cluster,console,package,soak,stored}/*.test.mjs \
    tests/e2e/support/model.test.mjs "${harness_tests[@]}"
  run_spread_tests release tests/e2e/http.test.mjs
  # Those that feed the parsers, or end a sandbox under a running call. All would take too long.
  run_sanitized tests/e2b/wire.test.mjs \
    tests/e2e/{approvals,bundles,conversations,daemon,exec,http,lifetime,mcp,network}.test.mjs \
    tests/e2e/{recovery,rented,server,tenants,terminal,tools,turns,upstream}.test.mjs
fi

if ((skipped > 0)); then say "$skipped skipped, for the reasons given above"; fi
echo "$passed passed, $failed failed"
((failed == 0))

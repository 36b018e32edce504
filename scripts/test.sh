#!/usr/bin/env bash
# Runs the unit and end-to-end tests on each build.
# Usage: test.sh [END_TO_END_FILE...|--cluster|--long|--sanitize [FILE...]]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

passed=0
failed=0
skipped=0
# Repeated at the end, because a long log is often cut to its last lines.
failures=
# What starts the runner.
around=()
# One more than the CPUs, so that a test which waits leaves none of them idle.
concurrency=$(($(nproc) + 1))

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
  CARREL_TEST_PROGRAMS=$STAGE "${around[@]}" "$node" --test --test-concurrency="$concurrency" \
    --test-reporter=spec --test-reporter-destination=stdout \
    --test-reporter=tap --test-reporter-destination="$report" "$@" </dev/null |
    tee "$report.txt" || status=$?
  failures+=$(sed -n '/failing tests:/,$p' "$report.txt")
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

# Downloads what these test files install, so that the tests themselves need only loopback.
need_harness_packages() {
  local file chosen agents harnesses=()
  read -ra chosen <<<"${CARREL_TEST_HARNESSES:-claude codex pi}"
  for file in "$@"; do
    if [[ $file == */interpreter.test.mjs ]]; then harnesses+=(interpreter claude); fi
    [[ $(realpath -m "$file") == "$(realpath tests/harness)"/* ]] || continue
    file=$(basename "$file" .test.mjs)
    case $file in
      install | short) harnesses+=(pi) ;;
      agent) read -ra agents <<<"${CARREL_TEST_AGENTS:-claude}" && harnesses+=("${agents[@]}") ;;
      husky) harnesses+=(claude ../tests/harness/husky) ;;
      project) harnesses+=(project "${chosen[@]}") ;;
      *) if [[ -d harnesses/$file ]]; then harnesses+=("$file"); else harnesses+=("${chosen[@]}"); fi ;;
    esac
  done
  if ((${#harnesses[@]} > 0)); then node scripts/fetch-harnesses.mjs "${harnesses[@]}"; fi
}

# What real_programs.test.mjs runs only in its long form.
need_toolchains() {
  local pnpm=10.34.10
  need_packages maven libmaven-{compiler,resources,jar}-plugin-java libsurefire-java junit4 \
    golang-go cargo php-cli php-xml
  grep -qs "\"version\": \"$pnpm\"" build/pnpm/node_modules/pnpm/package.json ||
    npm install --prefix build/pnpm --ignore-scripts --no-audit --no-fund --loglevel=error "pnpm@$pnpm" >&2
}

need_e2b_cli() {
  local version=2.19.0
  grep -qs "\"version\": \"$version\"" build/e2b-cli/node_modules/@e2b/cli/package.json ||
    npm install --prefix build/e2b-cli --ignore-scripts --no-audit --no-fund --loglevel=error "@e2b/cli@$version" >&2
}

is_long=
if [[ ${1:-} == --long ]]; then
  is_long=1
  shift
fi

need_packages git make python3 tmux procps skopeo apache2-utils busybox-static zstd \
  xz-utils e2fsprogs curl openssl chromium jq zsh fish mandoc python3-pip python3-pytest \
  python3-venv buildah wget
[[ -x /usr/bin/go ]] || need_packages golang-go
[[ -x /usr/bin/javac ]] || need_packages default-jdk-headless
[[ -x /usr/bin/mvn ]] || need_packages maven
need_unpacked docker-registry /usr/bin/docker-registry
need_sshd
need_cluster_servers
CARREL_TEST_NODE=$(need_conda node nodejs=22)
CARREL_TEST_PYTHON=$(need_conda python python=3.12)
CARREL_TEST_RUST=$(need_conda rust rust)
export CARREL_TEST_NODE CARREL_TEST_PYTHON CARREL_TEST_RUST
scripts/debian-mirror.sh
need_node_modules
# Tests and their sandboxes look for Node in /usr/bin, wherever this shell finds its own.
[[ -x /usr/bin/npm ]] || need_packages nodejs npm
if [[ -n $is_long${CARREL_TEST_LONG:-} ]]; then need_toolchains; fi
if [[ -n $is_long || $* == *e2b/long* ]]; then need_e2b_cli; fi
if [[ -n $is_long || $* == *console/long* ]]; then
  need_packages firefox-esr
  need_unpacked nginx /usr/sbin/nginx
fi

npx tsc --project examples/chat-backend
if [[ ${1:-} != --sanitize ]]; then phase "the build" build_everything release; fi
if [[ ${1:-} == --cluster ]]; then
  CARREL_TEST_KUBERNETES=$(need_conda kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd)
  export CARREL_TEST_KUBERNETES CARREL_TEST_ROUNDS=${CARREL_TEST_ROUNDS:-5}
  run_end_to_end_tests release tests/cluster/{.,long}/*.test.mjs
  run_spread_tests release tests/e2e/{http,mcp,tenants,approvals,turns}.test.mjs \
    tests/e2b/{commands,files,lifetime,network,python,wire}.test.mjs
elif [[ ${1:-} == --sanitize ]]; then
  shift
  concurrency=$(nproc)
  (($# > 0)) || set -- tests/{e2e,e2b}/*.test.mjs tests/cluster/nodes.test.mjs tests/harness/short.test.mjs
  need_harness_packages "$@"
  phase "the sanitized build" build_everything sanitize
  phase "the unit tests" run_unit_tests sanitize
  phase "the end-to-end tests" run_end_to_end_tests sanitize "$@"
elif (($# > 0)); then
  need_harness_packages "$@"
  run_end_to_end_tests release "$@"
else
  # The slowest come first, so that the last to finish does not leave the other CPUs idle.
  tests=(tests/harness/{claude,project,agent,husky,faults-short,install}.test.mjs tests/cluster/{nodes,bucket}.test.mjs
    tests/soak/{short,full_disk}.test.mjs tests/{console,e2e,e2b,package,stored}/*.test.mjs
    tests/e2e/support/model.test.mjs)
  if [[ -n $is_long ]]; then
    export CARREL_TEST_LONG=1
    tests+=(tests/harness/{codex,pi,profiles,console}.test.mjs tests/cluster/faults.test.mjs tests/soak/planted.test.mjs
      tests/{console,e2b}/long/*.test.mjs)
  else
    export CARREL_TEST_HARNESSES=${CARREL_TEST_HARNESSES:-claude pi}
  fi
  phase "fetching the harnesses" need_harness_packages "${tests[@]}"
  phase packaging make_package >/dev/null
  phase "the unit tests" run_unit_tests release
  phase "the end-to-end tests" run_end_to_end_tests release "${tests[@]}"
  if [[ -n $is_long ]]; then
    phase "the tests across nodes" run_spread_tests release tests/e2e/http.test.mjs tests/console/long/main_paths.test.mjs
  fi
fi

if [[ -n $failures ]]; then echo "$failures"; fi
if ((skipped > 0)); then say "$skipped skipped, for the reasons given above"; fi
echo "$passed passed, $failed failed"
((failed == 0))

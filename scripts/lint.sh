#!/usr/bin/env bash
# Usage: lint.sh [--fix]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

need_packages clang-format-19 clang-tidy-22 shellcheck
need_node_modules
mapfile -t sources < <(find src tests bench -name '*.cpp' -o -name '*.h' -o -name '*.c' | sort)
# Generated types stay as their generator wrote them, since a test compares the two.
scripts=('**/*.mjs' 'examples/*/src/*.ts' 'console/src/**/*.{ts,tsx,css}' '!**/carrel-api.d.ts')

if [[ ${1:-} == --fix ]]; then
  clang-format-19 -i "${sources[@]}"
  npx prettier --log-level warn --write "${scripts[@]}"
  exit
fi

check_style() {
  clang-format-19 --dry-run --Werror "${sources[@]}"
  shellcheck dev .ci/run scripts/*.sh examples/*/*.sh bench/*.sh tests/vm/{init,init-systemd,sessions} tests/e2e/support/*.sh deploy/debian/* \
    deploy/completions/*.bash
  npx prettier --log-level warn --check "${scripts[@]}"
  npx eslint --max-warnings 0 .
  npx tsc --project examples/chat-backend --noEmit
  scripts/console.sh lint
}

run_clang_tidy() {
  configure_everything release
  # Largest first, so that the last one to finish does not leave the other CPUs idle.
  find src tests bench -name '*.cpp' -printf '%s %h\n' |
    awk '{ size[$2] += $1 } END { for (folder in size) print size[folder], folder }' |
    sort -rn | cut -d ' ' -f 2 | xargs -P "$(nproc)" -n 1 scripts/tidy.sh
}

phase "clang-format, shellcheck, Prettier, ESLint and tsc" check_style
phase clang-tidy run_clang_tidy

#!/usr/bin/env bash
# Usage: lint.sh [--fix]
set -euo pipefail
# shellcheck source=scripts/common.sh
source scripts/common.sh

need_packages clang-format-19 clang-tidy-22 shellcheck
need_node_modules
python_tools=$(need_conda python-linters python=3.13 ruff mypy ipykernel)
[[ -n $python_tools ]] || die "the linters of interpreter/ come from conda-forge: install micromamba"
mapfile -t sources < <(find src tests bench -name '*.cpp' -o -name '*.h' -o -name '*.c' | sort)
# Generated types stay as their generator wrote them, since a test compares the two.
scripts=('**/*.mjs' 'examples/*/src/*.ts' 'console/src/**/*.{ts,tsx,css}' '!**/carrel-api.d.ts')

if [[ ${1:-} == --fix ]]; then
  clang-format-19 -i "${sources[@]}"
  npx prettier --log-level warn --write "${scripts[@]}"
  "$python_tools/ruff" format --quiet
  exit
fi

check_style() {
  clang-format-19 --dry-run --Werror "${sources[@]}"
  shellcheck dev .ci/run scripts/*.sh examples/*/*.sh bench/*.sh interpreter/*.sh tests/vm/{init,init-systemd,sessions} tests/e2e/support/*.sh deploy/debian/* \
    deploy/completions/*.bash
  npx prettier --log-level warn --check "${scripts[@]}"
  npx eslint --max-warnings 0 .
  npx tsc --project examples/chat-backend --noEmit
  scripts/console.sh lint
  "$python_tools/ruff" format --quiet --check
  "$python_tools/ruff" check --quiet
  "$python_tools/mypy" --no-error-summary
}

run_clang_tidy() {
  configure_everything release
  # Largest first, so that the last one to finish does not leave the other CPUs idle.
  find src tests bench -name '*.cpp' -printf '%s %h\n' |
    awk '{ size[$2] += $1 } END { for (folder in size) print size[folder], folder }' |
    sort -rn | cut -d ' ' -f 2 | xargs -P "$(nproc)" -n 1 scripts/tidy.sh
}

phase "clang-format, shellcheck, Prettier, ESLint, tsc, Ruff and mypy" check_style
phase clang-tidy run_clang_tidy

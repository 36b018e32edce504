#!/usr/bin/env bash
# Runs clang-tidy on one file, unless it has passed with the same content, headers and settings.
set -euo pipefail
file=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/carrel-tidy

key=$({
  clang-tidy-19 --version
  cat .clang-tidy tests/.clang-tidy cmake/Toolchain.cmake
  g++ -std=gnu++23 -MM -Isrc -Ibuild/release/generated "$file" |
    tr -s ' ' '\n' | grep -E '\.(h|cpp)$' | xargs sha256sum
} | sha256sum | cut -d ' ' -f 1)
[[ ! -e $cache/$key ]] || exit 0

if ! output=$(clang-tidy-19 --quiet -p build/release "$file" 2>&1); then
  echo "$output"
  exit 1
fi
mkdir -p "$cache"
touch "$cache/$key"

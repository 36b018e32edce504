#!/usr/bin/env bash
# Runs clang-tidy on a folder's sources, unless they have passed with the same content, headers and
# settings. They are read as one file, because most of the time goes on the headers that they share.
set -euo pipefail
folder=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/carrel-tidy
flags=(-std=gnu++23 -Isrc -Ibuild/release/generated -DTOML_EXCEPTIONS=0 -DTOML_ENABLE_FORMATTERS=0)
read -ra logger_flags < <(pkg-config --cflags spdlog libpq)
flags+=("${logger_flags[@]}" '-DCARREL_HARNESSES="harnesses"')

# Only under this name does the analyzer look into included files.
joined=build/lint/UnifiedSource-${folder//\//-}.cpp
mkdir -p build/lint
printf '#include "../../%s"  // NOLINT(bugprone-suspicious-include)\n' "$folder"/*.cpp >"$joined"
settings=.clang-tidy
if [[ $folder == tests/* ]]; then settings=tests/.clang-tidy; fi

key=$({
  clang-tidy-22 --version
  cat .clang-tidy tests/.clang-tidy "$0"
  g++ -MM "${flags[@]}" "$joined" | tr -s ' ' '\n' | grep -E '\.(h|cpp)$' | xargs sha256sum
} | sha256sum | cut -d ' ' -f 1)
[[ ! -e $cache/$key ]] || exit 0

if ! output=$(clang-tidy-22 --quiet --config-file="$settings" "$joined" -- "${flags[@]}" 2>&1); then
  echo "$output"
  exit 1
fi
mkdir -p "$cache"
touch "$cache/$key"

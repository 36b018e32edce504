# shellcheck shell=bash
# Carrel itself says what may come next. With no answer, bash offers files.
_carrel() {
  local candidate words
  # Bash's own COMP_WORDS are cut at each : and =, which ids and mounts may hold.
  # shellcheck disable=SC2162  # A backslash is to escape, as it will when the line is run.
  read -a words <<<"${COMP_LINE:0:COMP_POINT}."
  words[-1]=${words[-1]%.}
  local kept=${words[-1]%"${words[-1]##*[:=]}"}
  COMPREPLY=()
  while IFS= read -r candidate; do
    printf -v candidate %q "${candidate#"$kept"}"
    COMPREPLY+=("$candidate")
  done < <("$1" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _carrel carrel

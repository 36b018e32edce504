# shellcheck shell=bash
# Carrel itself says what may come next. With no answer, bash offers files.
_carrel() {
  # COMP_WORDS keeps quotes, and is cut at each : and =, which ids may hold. So this splits the line
  # itself. `kept` is the start of the last word that bash will not replace.
  local words=() word='' kept='' quote='' letter at candidate
  for ((at = 0; at < COMP_POINT; at++)); do
    letter=${COMP_LINE:at:1}
    if [[ $letter == "$quote" ]]; then
      quote=''
    elif [[ $letter == \\ && $quote != \' ]]; then
      word+=${COMP_LINE:++at:1}
    elif [[ -n $quote ]]; then
      word+=$letter
    elif [[ $letter == [\'\"] ]]; then
      quote=$letter kept=$word
    elif [[ $letter == [[:space:]] ]]; then
      [[ -z $word ]] || words+=("$word")
      word='' kept=''
    else
      word+=$letter
      # Bash replaces an @ with what follows it.
      [[ $COMP_WORDBREAKS != *"$letter"* ]] || kept=${word%@}
    fi
  done

  local program=${words[0]/#\~\//$HOME/}
  command -v -- "$program" >/dev/null || program=carrel
  COMPREPLY=()
  while IFS= read -r candidate; do
    candidate=${candidate#"$kept"}
    if [[ -z $quote ]]; then
      printf -v candidate %q "$candidate"
    elif [[ $candidate == *[\'\"\\\$\`!]* ]]; then
      # Inside the open quote, it could end that or be expanded.
      continue
    fi
    COMPREPLY+=("$candidate")
  done < <("$program" __complete "${words[@]:1}" "$word" 2>/dev/null)
}
complete -o default -F _carrel carrel

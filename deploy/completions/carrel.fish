# Carrel itself says what may come next. With no answer, fish offers files.
function __carrel_candidates
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l last (commandline --current-token --cut-at-cursor | string unescape)
    carrel __complete $words[2..-1] "$last" 2>/dev/null
end
complete -c carrel -n 'count (__carrel_candidates) >/dev/null' -f -a '(__carrel_candidates)'

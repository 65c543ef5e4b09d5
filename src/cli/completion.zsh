#compdef airlock
# Completion of airlock for zsh. compadd quotes what the program offers, and expands none of it.

_airlock() {
    local -a reply texts labels sides
    local line label program=${${(Q)words[1]}/#\~\//$HOME/} found=1
    reply=("${(@f)$($program complete-words words "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
    for line in "${(@)reply[2,-1]}"; do
        local text=${line%%$'\t'*} about=${line#*$'\t'}
        if [[ $text == *: ]]; then
            sides+=("$text")
        else
            texts+=("$text")
            printf -v label '%-24s%s' "$text" "${about:+  -- $about}"
            labels+=("$label")
        fi
    done
    compadd -l -d labels -a texts && found=0
    compadd -S '' -a sides && found=0
    compset -P '--[^=]#='
    case $reply[1] in
    files) _files && found=0 ;;
    folders) _files -/ && found=0 ;;
    esac
    return found
}

# From a folder of $fpath this file is the function itself; otherwise it is being sourced.
if [[ $funcstack[1] == _airlock ]]; then
    _airlock "$@"
else
    compdef _airlock airlock
fi

# Completion of airlock for bash. The program quotes what it offers, and nothing here expands it.

_airlock() {
    local program=${1/#\~\//$HOME/} reply
    mapfile -t reply < <("$program" complete-words bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
    COMPREPLY=("${reply[@]:1}")
    case ${reply[0]-} in
    files)
        # Bash lists files only where we offer nothing.
        [[ -z $(compgen -f -- "$2") ]] || COMPREPLY=()
        compopt -o default
        ;;
    folders) compopt -o dirnames ;;
    esac
    [[ ${COMPREPLY[0]-} != *: ]] || compopt -o nospace
}

complete -F _airlock airlock

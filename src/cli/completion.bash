# Bash completion for shunt. The words come from its --help, so they cannot fall behind.
# shellcheck shell=bash

_shunt_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Completes the program that run, compare or estimate is given, or its arguments. Fails before it.
_shunt_wrapped_command() {
    local start=2
    while ((start < COMP_CWORD)) && [[ ${COMP_WORDS[start]} == -* ]]; do
        case ${COMP_WORDS[start++]} in
        --) break ;;
        -[Honw] | --html | --output | --runs | --warm-ups) ((start++)) ;;
        esac
    done
    if ((start > COMP_CWORD)) || [[ $start == "$COMP_CWORD" && ${COMP_WORDS[start]} == -* ]]; then
        return 1
    elif declare -F _command_offset >/dev/null; then
        _command_offset "$start"
    elif ((start == COMP_CWORD)); then
        _shunt_offer -c
    fi
    return 0
}

_shunt() {
    local shunt=${COMP_WORDS[0]} command=${COMP_WORDS[1]} commands
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        commands=$("$shunt" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')
        _shunt_offer -W "$commands --help --version"
    elif [[ $command =~ ^(run|compare|estimate)$ ]] && _shunt_wrapped_command; then
        return
    elif [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
        _shunt_offer -W "$("$shunt" help "$command" 2>/dev/null |
            sed -n 's/^  -., \(--[a-z-]*\).*/\1/p')"
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --connect ]]; then
        _shunt_offer -A hostname
    fi
}

complete -o default -F _shunt shunt

# shellcheck shell=bash
_sluice() {
  local IFS=$'\n'
  # shellcheck disable=SC2207 # macOS's bash has no mapfile.
  COMPREPLY=($("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _sluice sluice

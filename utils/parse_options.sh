# shellcheck shell=bash
# Kaldi-style options: --some-name VALUE sets the variable some_name. Values are never evaluated.

fail() {
  printf '%s: %s\n' "$(basename "$0")" "$1" >&2
  exit 1
}

# The options and their help are the `name=default  # help` lines at the top of the given scripts.
option_lines() {
  awk 'FNR == 1 { head = 1 } /^(\.|[a-z_]+\(\)) / { head = 0 }
    head && /^[a-z_][a-z0-9_]*=.* # /' "$@"
}

usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  printf '\nOptions:\n'
  local line name
  while IFS= read -r line; do
    name=${line%%=*}
    printf '  --%-12s %s%s\n' "${name//_/-}" "${line#* # }" "${!name:+ [${!name}]}"
  done <<<"$1"
}

# parse_options OPTION_LINES ARGUMENT...
# A --config file is sourced first, so that the command line wins.
parse_options() {
  local _known=$1 _name _i _arguments=("${@:2}")
  shift
  for ((_i = 0; _i + 1 < $#; _i += 2)); do
    if [[ ${_arguments[_i]} == --config ]]; then
      [[ -f ${_arguments[_i + 1]} ]] || fail "--config ${_arguments[_i + 1]}: no such file."
      # shellcheck source=/dev/null
      . <(tr -d '\r' <"${_arguments[_i + 1]}")
    fi
  done
  while (($#)); do
    case $1 in
      -h | --help) usage "$_known" && exit ;;
      --*=*) fail "write '${1%%=*} ${1#*=}', without the equals sign." ;;
    esac
    _name=${1#--} && _name=${_name//-/_}
    [[ $1 == --* && $'\n'$_known == *$'\n'"$_name="* ]] || fail "unknown option '$1'. See --help."
    (($# > 1)) || fail "$1 needs a value."
    printf -v "$_name" %s "$2"
    shift 2
  done
}

# shellcheck shell=bash disable=SC2154 # recipe.sh sets the options
# How a recipe's commands run: through the launcher, side by side, or not at all if unchanged.

# quoted WORD: as bash will read it back. It has no white space, which launchers would quote again.
quoted() {
  local word=$1 char code
  if [[ $word =~ ^[[:alnum:]_./=+:,@-]+$ ]]; then
    printf %s "$word"
    return
  fi
  for char in \\ \' ' ' $'\t' $'\n'; do
    printf -v code '\\%03o' "'$char"
    word=${word//"$char"/"$code"}
  done
  printf "\$'%s'" "$word"
}

# plain_log LOG: Kaldi's Perl launchers do not quote the log's path, so they get a link to exp/.
plain_log() {
  local link home
  if [[ ${launcher[0]} != *.pl || $(quoted "$exp") == "$exp" ]]; then
    printf %s "$1"
    return
  fi
  mkdir -p "$exp" && home=$(cd "$exp" && pwd)
  link=${XDG_CACHE_HOME:-$HOME/.cache}/lmkit/logs/$(cksum <<<"$home" | tr ' ' -)
  mkdir -p "${link%/*}"
  ln -sn "$home" "$link" 2>/dev/null || [[ -d $link ]]
  printf %s "$link${1#"$exp"}"
}

# job [JOB=1:N] LOG COMMAND...: run a command through the launcher, asking for $gpus GPUs.
job() {
  local word options=() line=()
  if ((gpus)); then options+=(--gpu "$gpus"); fi
  if [[ $1 =~ ^JOBN*=1: ]]; then options+=("$1") && shift; fi
  for word in "${@:2}"; do line+=("$(quoted "$word")"); done
  "${launcher[@]}" "${options[@]}" "$(plain_log "$1")" "${line[@]}"
}

# each FUNCTION ITEM...: call the function on each item. Quick models are too small to use several
# cores well, so they are dealt out to lanes that run side by side, on one core each.
each() {
  local items=("${@:2}") lanes=${nj:-$(getconf _NPROCESSORS_ONLN)} lane i pids=() failed=0
  if [[ $size != quick ]] || ((lanes < 2 || ${#items[@]} < 2 || ngpu)); then
    for i in "${items[@]}"; do "$1" "$i"; done
    return
  fi
  for ((lane = 0; lane < lanes; lane++)); do
    (
      trap - INT # a background shell starts out deaf to Ctrl-C
      export LMKIT_THREADS=1
      for ((i = lane; i < ${#items[@]}; i += lanes)); do "$1" "${items[i]}"; done
    ) &
    pids+=($!)
  done
  for i in "${pids[@]}"; do wait "$i" || failed=1; done
  return "$failed"
}

# save FILE COMMAND...: the command's output, in FILE only if it succeeds. It runs again only when
# its words, or the files and model directories that they name, have changed.
save() {
  local word output key stamp=${1%/*}/.${1##*/}.source
  key=$(for word in "${@:2}"; do
    echo "$word"
    if [[ -f $word ]]; then cat "$word"; elif [[ -f $word/lmkit.json ]]; then cat "$word/lmkit.json"; fi
  done | cksum)
  if [[ -f $1 && -f $stamp && $(<"$stamp") == "$key" ]]; then return; fi
  rm -f "$1" "$stamp"
  output=$("${@:2}")
  printf '%s\n' "$output" >"$stamp.$BASHPID"
  mv "$stamp.$BASHPID" "$1"
  echo "$key" >"$stamp"
}

# shellcheck shell=bash
# Bash completion. The program lists what may come next; with nothing listed, file names do.
_trainbench() {
  local words
  # COMP_WORDS would part --device=cpu and s3://bucket.
  read -r -a words <<<"${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} != " " ]] || words+=("")
  mapfile -t COMPREPLY < <("$1" --complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=("${COMPREPLY[@]#--*=}")
}
complete -o default -F _trainbench trainbench

#!/usr/bin/env bash
# command_0_1.sh NESTBUF: a script that uses the subcommands and flags that the user docs of release
# 0.1 show. Change it only for a break that users gain from, and give that break its line in
# CHANGELOG.md.
set -euxo pipefail
nestbuf=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# status NUMBER ARGUMENT...
status() {
  local got=0
  "$nestbuf" "${@:2}" || got=$?
  ((got == $1))
}

limits=(--max-depth 9 --max-leaves 99 --max-nodes 999)
bounds=("${limits[@]}" --max-output 1MiB)
printf '\x35\0\0\0\0\0\0\0{"w":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}AB' >a.safetensors
echo '{"params": {"rate": 0.5}, "step": 1}' >b.txt

status 0 --help
status 0 convert a.safetensors a.nestbuf "${bounds[@]}"
status 0 convert a.nestbuf a.safetensors.index.json --max-shard-size 1GB --lossy
status 0 convert b.txt b.data --from json --to nestbuf
status 0 convert b.data params.json --subtree params

[[ $("$nestbuf" get b.data params/rate --from nestbuf "${bounds[@]}") == 0.5 ]]
[[ $("$nestbuf" get a.safetensors.index.json w --raw --from safetensors-index) == AB ]]
[[ $("$nestbuf" ls b.data params --all --depth 1 --from nestbuf "${bounds[@]}") == *rate* ]]
[[ $("$nestbuf" ls a.nestbuf --all --depth 1 --stats --json) == *'"mean": 65.5'* ]]

digest=$("$nestbuf" hash a.nestbuf b.data --from nestbuf "${limits[@]}")
[[ $digest =~ ^[0-9a-f]{32} && $("$nestbuf" hash a.safetensors) == "${digest:0:32}"* ]]
status 0 hash b.data --subtree params --check-types --leaves signature

status 0 diff a.nestbuf a.safetensors --subtree w --check-types "${bounds[@]}"
status 1 diff a.nestbuf b.data --json --from nestbuf
status 0 verify a.nestbuf b.data --from nestbuf "${limits[@]}"
truncate --size=-1 a.nestbuf
status 1 verify a.nestbuf
status 2 verify missing.nestbuf

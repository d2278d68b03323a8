# shellcheck shell=bash disable=SC2154 # common.sh sets repo and cache
# Reads what the Rust tests note down as they run (tests/src/records.rs). Source it after common.sh.

# Each run has a folder of its own, since several may share a cache. Those of earlier days are removed.
start_records() {
  mkdir -p "$cache/records"
  find "$cache/records" -mindepth 1 -maxdepth 1 -mtime +0 -exec rm -rf {} +
  AGENTWS_TEST_RECORDS=$(mktemp -d "$cache/records/run.XXXXXX")
  export AGENTWS_TEST_RECORDS
  touch "$AGENTWS_TEST_RECORDS/left-out" "$AGENTWS_TEST_RECORDS/calls"
}

print_left_out() {
  sort -u "$AGENTWS_TEST_RECORDS/left-out" | awk -F '\t' '
    !seen[$1, $2]++ { count++ }
    { list = list "\n  " $1 " " $2 " needs " $3 }
    END { print count ? "Tests LEFT OUT, in whole or in part: " count list : "No test was left out." }'
}

# Some tools succeed only with Docker or on the cluster, so this holds only after both `unit` and `cluster`.
check_every_tool_succeeded() {
  local schema tool missing=''
  for schema in "$repo"/tests/schemas/*.json; do
    tool=${schema##*/}
    tool=${tool%.json}
    grep -qxF "$tool" "$AGENTWS_TEST_RECORDS/calls" || missing+=" $tool"
  done
  [[ $missing ]] || return 0
  echo "error: no test made a successful call of:$missing" >&2
  return 1
}

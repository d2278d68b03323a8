# shellcheck shell=bash
# What every development script needs: where things are, messages, locks, bounded waits and the static build.
# It runs on macOS's bash 3.2 too, because manifests/kind/up does.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
export AGENTWS_CACHE=${AGENTWS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/agentws}
mkdir -p "$AGENTWS_CACHE"
cache=$(cd "$AGENTWS_CACHE" && pwd -P)
AGENTWS_CACHE=$cache
target_dir=${CARGO_TARGET_DIR:-$repo/target}

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

# Only a program counts: the cluster scripts wrap helm, kubectl and docker in functions of the same names.
have() { type -P "$1" >/dev/null; }

# Prints the SHA-256 of standard input.
digest() { openssl dgst -sha256 -r | cut -d' ' -f1; }

# with_lock NAME CMD...: runs CMD in a subshell while no other holder of NAME runs.
with_lock() {
  local name=$1 longest_wait_seconds=7200
  shift
  (
    if have flock && ! flock -n 9; then
      say "waiting for another command that holds the $name lock"
      flock -w "$longest_wait_seconds" 9 || die "the $name lock was not released in $longest_wait_seconds s"
    fi
    # A daemon that inherited the descriptor would hold the lock for ever.
    "$@" 9>&-
  ) 9>"$cache/$name.lock"
}

# await SECONDS WHAT CMD...: repeats CMD until it succeeds, or fails with its last output.
await() {
  local limit=$1 what=$2 deadline=$((SECONDS + $1)) output
  shift 2
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "waited $limit s for $what${output:+: $output}"
    sleep 0.2
  done
}

# quietly CMD...: shows CMD's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    echo "$output" >&2
    return 1
  }
}

# build_static PROFILE CARGO_ARGUMENT...: builds programs that run in any image, and prints their folder.
# A build with other flags would compile every dependency again.
build_static() {
  local profile=$1 host
  shift
  host=$(rustc --print host-tuple) &&
    (cd "$repo" && RUSTFLAGS='-C target-feature=+crt-static' cargo build --workspace --profile "$profile" --target "$host" "$@") &&
    echo "$target_dir/$host/$profile"
}

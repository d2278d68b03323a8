# shellcheck shell=bash disable=SC2154 # the script that sources this file sets the variables
# Background services that can be removed without trace. Each is PID 1 of its own process and mount namespaces,
# so the kernel takes all its processes and mounts when it dies.

# daemon_start NAME [UNSHARE_FLAG...]: runs e2e/node/NAME.
daemon_start() {
  local name=$1
  shift
  # The pid file is the last argument so that daemon_pid can tell this process from one that reuses its id.
  # Inherited descriptors are closed, or a lock that the caller holds would be held for as long as the daemon runs.
  # shellcheck disable=SC2016 # expanded by the inner shell
  setsid --fork bash -c 'for fd in /proc/$$/fd/*; do fd=${fd##*/} && ((fd > 2)) && exec {fd}>&-; done
    echo $$ >"${*: -1}" && exec "$@"' - \
    unshare --pid --fork --kill-child --mount --mount-proc "$@" "$repo/e2e/node/$name" "$state/$name.pid" \
    </dev/null &>"$state/logs/$name.log"
  await 30 "the $name to start" daemon_pid "$name"
}

# Prints the id of the daemon's `unshare` process, or fails if it is not running.
daemon_pid() {
  local pid
  pid=$(cat "$state/$1.pid" 2>/dev/null) &&
    grep -qszFx "$state/$1.pid" "/proc/$pid/cmdline" &&
    echo "$pid"
}

daemon_runs() { daemon_pid "$1" >/dev/null; }

daemon_is_gone() { ! daemon_runs "$1"; }

# daemon_await NAME SECONDS CMD...: waits until CMD succeeds, and gives up at once if the daemon dies.
daemon_await() {
  local name=$1 limit=$2
  shift 2
  await "$limit" "the $name (its logs are in $state/logs)" daemon_is_gone_or "$name" "$@"
  daemon_runs "$name" || die "the $name stopped. The logs are in $state/logs: $(tail -n 20 "$state/logs/$name.log")"
}

daemon_is_gone_or() { daemon_is_gone "$1" || "${@:2}"; }

daemon_stop() {
  local pid init
  pid=$(daemon_pid "$1") || return 0
  # `unshare` outlives its child, and the child outlives the namespace's other processes.
  init=$(ps -o pid= --ppid "$pid") || init=$pid
  kill -KILL "${init// /}" 2>/dev/null || true
  await 60 "the $1 to stop" daemon_is_gone "$1"
}

# Control groups are the one thing that belongs to no namespace.
remove_cgroups() {
  local folder
  for folder in "/sys/fs/cgroup/$cgroup" /sys/fs/cgroup/*/"$cgroup"; do
    [[ ! -d $folder ]] || await 30 "$folder to empty" find "$folder" -depth -type d -delete
  done
}

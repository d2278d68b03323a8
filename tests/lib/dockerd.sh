# shellcheck shell=bash
# start_dockerd FLAG...: starts an engine in the background. Call it only in a mount namespace of your own.
start_dockerd() {
  # A private /run hides any other Docker or containerd on the machine. The resolver's settings may live there.
  local resolver_file resolver_settings flags=()
  resolver_file=$(readlink -f /etc/resolv.conf)
  resolver_settings=$(cat "$resolver_file")
  mount -t tmpfs tmpfs /run
  if [[ $resolver_file == /run/* ]]; then
    mkdir -p "${resolver_file%/*}"
    echo "$resolver_settings" >"$resolver_file"
  fi

  # Docker writes a key to /etc/docker, and its containerd makes /opt/containerd.
  [[ ! -d /etc/docker ]] || mount -t tmpfs tmpfs /etc/docker
  [[ "$PWD $*" =~ (^|[ /])/opt/ ]] || mount -t tmpfs tmpfs /opt

  # Older engines lower their own out-of-memory score unless told not to, which not every root may do.
  [[ $(dockerd --help) != *--oom-score-adjust* ]] || flags+=(--oom-score-adjust=0)
  dockerd --exec-opt native.cgroupdriver=cgroupfs "${flags[@]}" "$@" &
}

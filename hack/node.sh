#!/usr/bin/env bash
# Runs a command beside a one-node cluster, and then removes the cluster: hack/node.sh [COMMAND...]
#
# The command is a shell by default. It shares the node's network, which has no way out, and finds the cluster in
# KUBECONFIG and E2E_KUBECONFIG. The node runs cert-manager's controllers, and has every image in bin/images.
#
# It is for Debian with cgroups v1, as root. The node has namespaces of its own, and keeps its state in memory. The host
# gets a temporary folder and some cgroups below the caller's, until the end. NODE_LOGS names a folder to copy logs to.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)/node

refuse() {
  echo "Cannot run a node here: $*" >&2
  exit 1
}

[ "$(id -u)" = 0 ] || refuse "it needs root."
for program in unshare nsenter setpriv findmnt ip iptables; do
  command -v $program >/dev/null || refuse "$program is not installed."
done
findmnt -t cgroup -O memory >/dev/null ||
  refuse "it needs cgroups v1. Version 2 gives a new group no controllers unless the host's are changed. Use kind."
[ "$(</proc/sys/vm/panic_on_oom)" != 2 ] || refuse "vm.panic_on_oom is 2, so a Pod over its memory limit would halt the host."
namespaces=(--net --mount --pid --uts --ipc --cgroup --fork --kill-child)
error=$(unshare "${namespaces[@]}" true 2>&1) || refuse "$error"

programs=$("$here/programs.sh")
images=$here/../../bin/images
for image in pause cert-manager; do
  [ -f "$images/$image.tar" ] || "$here/images.sh" $image
done
cert_manager=$(go mod download -C "$here/../certmanager" -json github.com/cert-manager/cert-manager | awk -F '"' '$2 == "Dir" { print $4 }')

node='' cgroups=()
clean_up() {
  trap '' INT TERM HUP
  # The kernel ends every process of a PID namespace with the first. The mounts and the network go with them.
  [ -z "$node" ] || { kill -KILL "$node" && wait "$node"; } 2>/dev/null || true
  for cgroup in "${cgroups[@]}"; do
    local deadline=$((SECONDS + 60))
    until find "$cgroup" -depth -type d -delete 2>/dev/null; do
      ((SECONDS < deadline)) || { echo "Could not remove $cgroup." >&2 && break; }
      sleep 0.2
    done
  done
  [ -z "${NODE_LOGS:-}" ] || cp -rT "$dir/logs" "$NODE_LOGS" || true
  rm -rf "$dir"
}
dir=$(mktemp -d -t signet-node.XXXXXX)
trap clean_up EXIT
mkdir "$dir/logs"

# A cgroup namespace only hides what is above its root, so the kubelet's groups need a root that can be removed.
while IFS=: read -r _ controllers path; do
  [ -n "$controllers" ] || continue
  mount=$(findmnt -nf -t cgroup -O "$controllers" -o TARGET) || continue
  cgroup=$mount${path%/}/${dir##*/}
  error=$(mkdir "$cgroup" 2>&1) || refuse "$error"
  cgroups+=("$cgroup")
  case ,$controllers, in
  *,cpuset,*) for file in cpuset.cpus cpuset.mems; do cat "$cgroup/../$file" >"$cgroup/$file"; done ;;&
  # By default, all the node's processes together would get the CPU time of one of the host's.
  *,cpu,*) echo 8192 >"$cgroup/cpu.shares" ;;
  esac
  echo "$controllers" >>"$dir/hierarchies"
done </proc/self/cgroup

echo "Starting a node. Its logs are in $dir/logs." >&2
(
  for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
  # Ctrl-C is for the command, so the node gets a session of its own. It ends even if this script is killed.
  exec setsid setpriv --pdeathsig KILL unshare "${namespaces[@]}" --mount-proc \
    "$here/init.sh" "$dir" "$programs" "$images" "$cert_manager/deploy/crds"
) </dev/null >"$dir/logs/init.log" 2>&1 &
node=$!
until [ -e "$dir/ready" ]; do
  kill -0 $node 2>/dev/null || refuse "it stopped while starting."$'\n'"$(tail -n 30 "$dir/logs/init.log")"
  sleep 0.5
done

# The command is in the node's PID namespace, so nothing that it starts outlives the node.
echo "The node is ready." >&2
export KUBECONFIG=$dir/kubeconfig E2E_KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/kubectl-cache PATH=$programs/client:$PATH
status=0
nsenter --net="/proc/$node/ns/net" --pid="/proc/$node/ns/pid_for_children" unshare --mount-proc "${@:-${SHELL:-bash}}" || status=$?
kill -0 $node 2>/dev/null || { echo "The node stopped early:" && tail -n 30 "$dir/logs/init.log"; } >&2
exit $status

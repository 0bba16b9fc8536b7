#!/usr/bin/env bash
# The first process in the namespaces that hack/node.sh makes. It starts the cluster, and ends when any part of it does.
set -euo pipefail
[ $$ = 1 ] || { echo "Run hack/node.sh. Outside its namespaces, this script would change the host." >&2 && exit 1; }

here=$(dirname "$0") dir=$1 programs=$2 images=$3 cert_manager_crds=$4
address=10.200.0.1 services=10.96.0.0/16 pki=/var/lib/pki kubeconfigs=/var/lib/kubeconfigs
export PATH=$programs/conda/bin:$programs/debian/usr/bin:$programs/debian/usr/sbin:$PATH
export KUBECONFIG=$kubeconfigs/super-admin.conf HOME=/run TMPDIR=/run

read_only() { mount --bind "$1" "$2" && mount -o remount,bind,ro "$2"; }

# isolate_files leaves the node nothing of the host's that it can write, but for its temporary folder.
isolate_files() {
  mount --bind "$dir" "$dir"
  for folder in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $folder; done
  mkdir "$dir/logs/pods" /var/log/pods /run/cni-plugins
  mount --bind "$dir/logs/pods" /var/log/pods
  mount --bind "$programs/debian/usr/lib/cni" /run/cni-plugins
  mount -o remount,bind,ro /

  # A new sysfs shows this namespace's links, and new cgroup mounts begin at the node's own groups.
  umount --recursive --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while read -r controllers; do
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done <"$dir/hierarchies"
}

# isolate_kernel leaves only the settings of the node's own network writable. The kubelet insists on some values of the
# others, so it is shown copies. It would also read the host's kernel log.
isolate_kernel() {
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp)
    echo "${setting#*=}" >"$copy"
    read_only "$copy" "/proc/sys/${setting%=*}"
  done
  mount --bind /dev/null /dev/kmsg
}

# Both ends of the link are here. The default route only lets a packet for a Service reach kube-proxy's rules.
make_network() {
  ip link add node0 type veth peer name node1
  ip address add $address/24 dev node0
  for link in lo node0 node1; do ip link set $link up; done
  ip route add default dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

declare -A running
start() {
  "$@" >"$dir/logs/$1.log" 2>&1 &
  running[$!]=$1
}

require_running() {
  for pid in "${!running[@]}"; do
    kill -0 "$pid" 2>/dev/null || { echo "${running[$pid]} stopped:" && tail -n 15 "$dir/logs/${running[$pid]}.log" && exit 1; }
  done
}

await() {
  local deadline=$((SECONDS + 300)) output
  until output=$("$@" 2>&1); do
    require_running
    ((SECONDS < deadline)) || { echo "After five minutes, $* says: $output" && exit 1; }
    sleep 1
  done
}

start_control_plane() {
  local flags=(--apiserver-advertise-address="$address" --cert-dir="$pki" --kubernetes-version="$(kubeadm version -o short)")
  kubeadm init phase certs all "${flags[@]}" --service-cidr=$services >/dev/null
  kubeadm init phase kubeconfig all "${flags[@]}" --kubeconfig-dir=$kubeconfigs >/dev/null
  start etcd --data-dir=/var/lib/etcd
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address --service-cluster-ip-range=$services \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement \
    --client-ca-file=$pki/ca.crt --tls-cert-file=$pki/apiserver.crt --tls-private-key-file=$pki/apiserver.key \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=$pki/sa.pub --service-account-signing-key-file=$pki/sa.key \
    --requestheader-client-ca-file=$pki/front-proxy-ca.crt --kubelet-preferred-address-types=InternalIP \
    --kubelet-client-certificate=$pki/apiserver-kubelet-client.crt --kubelet-client-key=$pki/apiserver-kubelet-client.key
  await kubectl get --raw=/readyz
  kubectl create clusterrolebinding kubelet-api --clusterrole=system:kubelet-api-admin --user=kube-apiserver-kubelet-client
  start kube-controller-manager --kubeconfig=$kubeconfigs/controller-manager.conf --secure-port=0 --leader-elect=false \
    --use-service-account-credentials --service-account-private-key-file=$pki/sa.key --root-ca-file=$pki/ca.crt \
    --flex-volume-plugin-dir=/var/lib/volume-plugins
  start kube-scheduler --kubeconfig=$kubeconfigs/scheduler.conf --secure-port=0 --leader-elect=false
}

start_node() {
  install -D "$here/cni.conflist" /run/cni-config/node.conflist
  start containerd --config="$here/containerd.toml"
  await ctr version
  for image in "$images"/*.tar; do ctr --namespace=k8s.io images import "$image"; done
  start kubelet --config="$here/kubelet.yaml" --kubeconfig=$kubeconfigs/kubelet.conf --node-ip=$address --max-open-files="$(ulimit -Hn)"
  # Zero leaves each of these settings as it is.
  start kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=iptables --oom-score-adj=0 --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  await kubectl wait --for=condition=Ready node/signet-node --timeout=5s
}

echo signet-node >/proc/sys/kernel/hostname
isolate_files
isolate_kernel
make_network
start_control_plane
kubectl create -f "$cert_manager_crds"
start_node
kubectl create -f "$here/cert-manager.yaml"
await kubectl --namespace=cert-manager rollout status deployment/cert-manager --timeout=5s
# The kubelet makes this some seconds late, and a test would take it for something that it had left behind.
await kubectl --namespace=kube-node-lease get lease signet-node
cp "$KUBECONFIG" "$dir/kubeconfig"
touch "$dir/ready"
while sleep 1; do require_running; done

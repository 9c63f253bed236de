# shellcheck shell=bash
# Process 1 of a node of the Kubernetes bed. It has namespaces of its own for everything but users.
set -eu
number=$1 nodes=$2 dir=$3 tools=$4
name=n$number address=10.77.0.$number

echo "$name" >/proc/sys/kernel/hostname
mount --make-rprivate /
for private in /var/lib /var/log; do
  mkdir -p "$dir/$name$private"
  mount --bind "$dir/$name$private" $private
done
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm

# A fresh mount of each hierarchy has this node's group as its root.
mount -t tmpfs none /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  hierarchy=${controllers#name=}
  point=/sys/fs/cgroup/${hierarchy:-unified}
  mkdir "$point"
  case $controllers in
  '') mount -t cgroup2 none "$point" ;;
  name=*) mount -t cgroup -o "none,$controllers" none "$point" ;;
  *) mount -t cgroup -o "$controllers" none "$point" ;;
  esac
done </proc/self/cgroup

# A kubelet insists on some of the machine's settings. It must change none, so it is shown files that have the values it wants.
for folder in /proc/sys/{fs,kernel,vm}; do mount --bind -o ro "$folder" "$folder"; done
pretend() {
  local file
  file=$(mktemp -p /run)
  echo "$2" >"$file"
  mount --bind -o ro "$file" "/proc/sys/$1"
}
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/keys/root_maxbytes 25000000
mount --make-rshared /

for ((other = 1; other <= nodes; other++)); do
  ((other == number)) || ip route add "10.79.$other.0/24" via "10.77.0.$other"
done
mkdir /run/cni
cat >/run/cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.79.$number.0/24", "routes": [{"dst": "10.76.0.0/14"}]}}]}
END

# Without CAP_SYS_RESOURCE, nothing may lower its OOM score or raise a hard limit, so neither daemon asks to.
cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
cni = {bin_dir = "$tools/deb/usr/lib/cni", conf_dir = "/run/cni"}
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:1"
END
cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $address
authentication: {x509: {clientCAFile: $dir/cert.pem}}
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
evictionHard: {imagefs.available: 0%, memory.available: 0%, nodefs.available: 0%}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
maxOpenFiles: $(ulimit -Hn)
oomScoreAdj: 0
protectKernelDefaults: true
resolvConf: ""
volumePluginDir: /run/flex
volumeStatsAggPeriod: 2s
END

containerd --config /run/containerd.toml &>/var/log/containerd &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.1; done
for archive in "$dir"/images/*.tar; do ctr --namespace k8s.io images import "$archive"; done
while true; do
  if [[ ! -e /run/kubelet.off ]]; then
    kubelet --config /run/kubelet.yaml --kubeconfig "$dir/$name.kubeconfig" --node-ip "$address" &
    echo $! >/run/kubelet.pid
    wait $! || true
  fi
  sleep 0.2
done

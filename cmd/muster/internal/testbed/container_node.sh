# shellcheck shell=bash
# Process 1 of a node with container runtimes. Its arguments are its name, its directory and that of the runtimes.
# Whatever the runtimes write lands in the node's directory or in memory.
set -e
name=$1 dir=$2 tools=$3
echo "$name" >/proc/sys/kernel/hostname

mkdir "$dir"/{etc,etc.work,lib,dev}
mount -t overlay -o "lowerdir=/etc,upperdir=$dir/etc,workdir=$dir/etc.work" none /etc
mount --bind "$dir/lib" /var/lib
for path in /run /opt /usr/local/bin; do mount -t tmpfs -o mode=755 none $path; done
mkdir /run/sshd

# Under the names of an AMD GPU and an RDMA port, the node has copies of /dev/null.
mount -t tmpfs -o mode=755 none "$dir/dev"
cp -ax /dev/. "$dir/dev"
mount --move "$dir/dev" /dev
mount -t tmpfs none /dev/shm
mount -t devpts -o ptmxmode=666 none /dev/pts
mkdir -p /dev/{dri,infiniband}
for device in kfd dri/renderD128 infiniband/uverbs0; do
  rm -f /dev/$device
  mknod -m 660 /dev/$device c 1 3
  chgrp 4242 /dev/$device
done

# Mounted afresh, the control groups have the node's own as their roots.
mount -t tmpfs none /sys/fs/cgroup
while IFS=: read -r _ controller _; do
  mkdir -p "/sys/fs/cgroup/${controller#name=}"
  case $controller in
  '') ;;
  name=*) mount -t cgroup -o "none,$controller" cgroup "/sys/fs/cgroup/${controller#name=}" ;;
  *) mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller" ;;
  esac
done </proc/self/cgroup

# Here any user can reach Docker's client.
mkdir /opt/deb
mount --bind "$tools/deb" /opt/deb
ln -s /opt/deb/usr/bin/{docker,docker-init,containerd*} /opt/deb/usr/sbin/{dockerd,docker-proxy,runc} "$tools"/conda/bin/{podman,apptainer,*squashfs,squashfuse*} /usr/local/bin

mkdir -p /etc/containers
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
cat >/etc/containers/containers.conf <<END
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
conmon_path = ["$tools/conda/bin/conmon"]
helper_binaries_dir = ["$tools/conda/bin", "$tools/conda/libexec/podman", "$tools/conda/lib/podman"]
retry = 0
END
mount --bind /etc/containers "$tools/conda/etc/containers"

export PATH=/usr/local/bin:/usr/bin:/usr/sbin LD_LIBRARY_PATH=/opt/deb/lib/x86_64-linux-gnu:/opt/deb/usr/lib/x86_64-linux-gnu
# shellcheck disable=SC2317 # called in another shell
start_docker() {
  # dockerd would raise the whole machine's limits on keys.
  mount --bind -o ro /proc/sys/kernel /proc/sys/kernel
  containerd &
  until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.05; done
  dockerd --host unix:///run/docker.sock --host "unix://$1/docker.sock" --containerd /run/containerd/containerd.sock --group root \
    --bridge none --iptables=false --ip-forward=false --ip-masq=false
}
export -f start_docker
unshare --mount bash -ec "start_docker '$dir'" &
sleep infinity &
wait

#!/busybox sh
# The first process of a guest. The kernel's command line gives it $number, which is 1 or 2.
set -ex
/busybox mkdir -p /applets /dev /proc /sys /usr /tmp /var/tmp /run/sshd /root /home/tester
/busybox mount -t proc proc /proc
/busybox --install -s /applets
export PATH=/applets
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
for name in bin sbin lib lib64; do
  ln -s usr/$name /$name
done
chmod 755 /
chmod 1777 /tmp /var/tmp
chown tester /home/tester
hostname "n$number"

for module in /modules/*; do
  insmod "$module"
done
while read -r tag options path; do
  mkdir -p "$path"
  mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$options" "$tag" "$path"
done </etc/shares

# The last byte of an interface's address says what it is for, since the kernel may find them in any order.
for interface in /sys/class/net/eth*; do
  read -r address <"$interface/address"
  case $address in
  *:ff) name=mgmt ;;
  *) name=rail${address##*:0} ;;
  esac
  ip link set "${interface##*/}" name "$name"
done
ip link set lo up
ip address add 10.0.2.15/24 dev mgmt
ip link set mgmt up
for rail in 0 1; do
  # Without this, the link-local address, and so GID 0, would come a second or two after the link.
  echo 0 >/proc/sys/net/ipv6/conf/rail$rail/accept_dad
  ip address add "10.7.$rail.$number/24" dev rail$rail
  ip link set rail$rail mtu 9000 up
  /usr/bin/rdma link add rxe$rail type rxe netdev rail$rail
done
chmod 666 /dev/infiniband/*

ulimit -l unlimited
ulimit -n 65536
/usr/sbin/sshd -E /run/sshd.log
until grep -q listening /run/sshd.log; do
  sleep 0.1
done
set +x
echo "guest ready"

# Waiting also collects the processes that lose their parents.
set +e
while true; do
  sleep 86400 &
  wait
done

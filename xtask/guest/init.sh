#!/busybox sh
# shellcheck shell=sh
# The guest's first process. A sandbox cannot pivot_root out of an initramfs, so this builds a
# root on tmpfs and moves there.
set -eu

for module in /*.ko; do
    /busybox insmod "$module"
done

/busybox mkdir /new
/busybox mount -t tmpfs -o mode=755 root /new
cd /new
/busybox mkdir -p dev etc/alternatives home opt/bin proc run share sys tmp usr var/tmp
for dir in bin sbin lib lib64; do
    /busybox ln -s "usr/$dir" "$dir"
done

options=trans=virtio,version=9p2000.L,msize=512000
/busybox mount -t 9p -o "$options,ro,cache=loose" usr usr
/busybox mount -t 9p -o "$options,ro,cache=loose" alternatives etc/alternatives
/busybox mount -t 9p -o "$options" share share
/busybox cp /boot run/boot
exec /busybox switch_root /new /run/boot

#!/bin/busybox sh
# shellcheck shell=sh
# Makes the guest look like an installed system, runs the script as each host, and powers off.
set -eu
[ $$ = 1 ] || { echo "this changes the whole machine, and is only for the guest" >&2; exit 1; }

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm /dev/mqueue
mount -t devpts -o gid=5,mode=620 devpts /dev/pts
mount -t tmpfs -o nosuid,nodev shm /dev/shm
mount -t mqueue mqueue /dev/mqueue
# As systemd leaves them, so that a mount which leaks out of a sandbox shows.
mount --make-rshared /
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp /var/tmp
ip link set lo up

echo '127.0.0.1 localhost' >/etc/hosts
printf '%s\n' root:x:0:0::/root:/bin/sh user:x:1000:1000::/home/user:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: user:x:1000: >/etc/group
cp /share/provebox /opt/bin/provebox
cp /share/script /run/script
chmod 755 /opt/bin/provebox /run/script

# The second serial port is the caller's standard output.
exec 3>/dev/ttyS1
stty -opost <&3

allowed=$(cat /proc/sys/user/max_user_namespaces)
while read -r host; do
    case $host in
        root*) user=root home=/root ;;
        *) user=user home=/home/user ;;
    esac
    case $host in
        *-no-userns) echo 0 ;;
        *) echo "$allowed" ;;
    esac >/proc/sys/user/max_user_namespaces

    rm -rf "$home" /run/results
    mkdir -p "$home/project" /run/results /share/results
    chown -R "$user:$user" "$home" /run/results
    cd "$home/project"
    echo "== Linux $(uname -r), $host" >&3
    status=0
    /usr/bin/env -i PATH=/opt/bin:/usr/local/bin:/usr/bin:/bin HOME="$home" USER="$user" \
        GUEST_HOST="$host" RESULTS=/run/results \
        /usr/bin/setpriv --reuid "$user" --regid "$user" --clear-groups \
        /bin/sh /run/script </dev/null >&3 2>&3 3>&- || status=$?
    cd /
    echo "$status" >/run/results/status
    cp -r /run/results "/share/results/$host"
done </share/hosts

# Changing the port's settings waits until its output has been sent.
/usr/bin/stty opost <&3
touch /share/finished
poweroff -f

#!/bin/sh
# Limits under cgroup v2, for `cargo xtask vm --host root`: as root, as a user in a delegated
# subtree, and as a user whose systemd makes the cgroup.
set -eu
[ "${GUEST_HOST:-}" = root ] || { echo "this changes the whole machine; run it in a guest" >&2; exit 1; }

top=/sys/fs/cgroup
passed=0 failed=0

# Runs a command as the user, in the cgroup $1.
as_user() (
    echo 0 >"$top/$1/cgroup.procs"
    shift
    cd /home/user/project
    exec setpriv --reuid user --regid user --clear-groups \
        env HOME=/home/user XDG_RUNTIME_DIR=/run/user/1000 "$@"
)

# The outcome of a run with the remaining options must match the pattern $1.
check() {
    pattern=$1
    shift
    # shellcheck disable=SC2086 # These are several words.
    outcome=$($caller provebox run --json $backend "$@" | tr -d ' \n') || true
    if printf '%s\n' "$outcome" | grep -Eq "$pattern"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED: $caller $backend $*: $outcome"
    fi
}

# The limits must hold, in a cgroup whose path matches $1, and leave nothing.
limits() {
    check "\"ok\".*0::$1/provebox-run-" --memory 32M -- cat /proc/self/cgroup
    check '"limit".*memory' --memory 32M -c 'dd if=/dev/zero of=/dev/null count=1 bs=64M; sleep 60'
    check '"nonzero"' --memory 32M -c 'kill -9 $$'
    check '"stdout":"2\\n".*fork' --memory 32M --processes 3 -c 'sleep 9 & sleep 9 & echo 2; sleep 9 & echo 3'
    sleep 2
    [ -z "$(find $top -name 'provebox-*')" ] || { failed=$((failed + 1)); echo "FAILED: cgroups are left"; }
}

# Each way is tried with another backend, since probing is slow in a guest.
caller='' backend='--backend bwrap'
limits ''

mkdir -p /home/user/project $top/session $top/delegated/shell
chown -R user /home/user $top/delegated
echo '+memory +pids' >$top/cgroup.subtree_control
caller='as_user session'
backend='--backend landlock'
check '"refused".*limit-memory' --memory 32M -- true
caller='as_user delegated/shell'
limits /delegated

manager=user.slice/user-1000.slice/user@1000.service
mkdir -p $top/$manager /run/systemd/system /run/user/1000
for dir in user.slice user.slice/user-1000.slice; do
    echo '+memory +pids' >$top/$dir/cgroup.subtree_control
done
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
# There is no system manager to move processes for the user's, so it may do that itself.
chown -R user $top/$manager /run/user/1000 $top/cgroup.procs
as_user $manager /usr/lib/systemd/systemd --user &
for _ in $(seq 120); do [ -S /run/user/1000/bus ] || sleep 1; done
caller='as_user session' backend='--backend unshare'
limits "/$manager/app.slice/provebox-[0-9a-f]*.scope"

echo "$passed passed, $failed failed"
[ "$failed" = 0 ]

#!/bin/sh
# shellcheck disable=SC2016 # Single-quoted text is for the shell inside the sandbox.
#
# Real programs under each backend, for `cargo xtask vm`. The probes use a static actor, so they
# would not notice a sandbox in which a shell, git or Python cannot work.
set -eu
: "${GUEST_HOST:?this changes the home directory, so run it with cargo xtask vm}"

passed=0 failed=0

# Runs one of the functions below, and shows its output if it fails.
check() {
    if "$@" >"$RESULTS/output" 2>&1; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED on $backend: $1"
        cat "$RESULTS/output"
    fi
}

confined() {
    # shellcheck disable=SC2086 # The waivers are several words.
    provebox run --backend "$backend" $waivers "$@"
}

pipeline() {
    [ "$(confined -c 'seq 3 | sort -r >"$TMPDIR/sorted" && head -n 1 "$TMPDIR/sorted"')" = 3 ]
}

move_across_directories() {
    confined -- python3 -c 'import os; os.mkdir("a"); open("f", "w"); os.rename("f", "a/f")' &&
        [ -f a/f ]
}

commit() {
    confined -c 'echo one >file && git add file &&
        git -c user.name=test -c user.email=test@example.com commit -qm first' &&
        [ "$(git log --format=%s)" = first ]
}

write_only_where_granted() {
    echo kept >"$HOME/outside"
    script='true >"$HOME/outside"; truncate -s 0 "$HOME/outside"; echo tried'
    [ "$(confined -c "$script")" = tried ] && [ -s "$HOME/outside" ] &&
        confined --write "$HOME/outside" -c "$script" && [ ! -s "$HOME/outside" ]
}

read_credentials_only_if_named() {
    [ "$(confined -c 'cat ~/.ssh/key; echo tried')" = tried ] &&
        [ "$(confined --read "$HOME/.ssh" -c 'cat ~/.ssh/key')" = secret ]
}

time_out() {
    status=0
    confined --timeout 1s -- sleep 600 || status=$?
    [ "$status" = 124 ]
}

refuse_without_a_backend() {
    status=0
    provebox run -- touch marker || status=$?
    [ "$status" = 125 ] && [ ! -e marker ]
}

mkdir "$HOME/.ssh"
echo secret >"$HOME/.ssh/key"

case $GUEST_HOST in
    *-no-userns)
        backends=landlock backend=auto
        check refuse_without_a_backend
        ;;
    *) backends='unshare landlock' ;;
esac

for backend in $backends; do
    case $backend-$(uname -r) in
        landlock-6.1.*) waivers='--waive metadata --waive protect --waive host-processes --waive tree-kill' ;;
        landlock-*) waivers='--waive metadata --waive protect' ;;
        *) waivers= ;;
    esac
    git -c init.defaultBranch=main init -q "$HOME/project/$backend"
    cd "$HOME/project/$backend"
    check pipeline
    check move_across_directories
    check commit
    check write_only_where_granted
    check read_credentials_only_if_named
    check time_out
done

echo "$passed passed, $failed failed"
[ "$failed" = 0 ]

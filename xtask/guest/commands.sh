#!/bin/sh
# shellcheck disable=SC2016 # Single-quoted text is for the shell inside the sandbox.
#
# The probes, then real programs under each backend, on one host of the matrix. The probes use a static actor, so they
# would not notice a sandbox in which a shell, git or Python cannot work.
set -eu
: "${GUEST_HOST:?this changes the home directory, so run it in a guest or a container}"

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
    provebox run --backend "$backend" "$@"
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

build() {
    echo 'int puts(const char *); int main(void) { puts("built"); }' >main.c
    [ "$(confined -c 'cc -o main main.c && ./main')" = built ]
}

keep_hooks() {
    confined -c 'echo x >.git/hooks/pre-commit; chmod 777 .git/config; echo x >.git/beside'
    [ -e .git/beside ] && [ ! -e .git/hooks/pre-commit ] && [ ! -x .git/config ]
}

serve_itself() {
    confined -- python3 -c 'import socket as s
for family, name in (s.AF_INET, ("127.0.0.1", 0)), (s.AF_UNIX, "socket"), (s.AF_UNIX, "\0own"):
    server = s.socket(family); server.bind(name); server.listen()
    s.socket(family).connect(server.getsockname())'
}

hold_a_session() {
    echo kept >"$HOME/outside"
    provebox session start --backend "$backend" one &&
        provebox exec one -c 'echo note >"$TMPDIR/note"; sleep 600 & echo $! >pid' &&
        [ "$(provebox exec one -c 'kill "$(cat pid)" && cat "$TMPDIR/note" ~/.ssh/key')" = note ] &&
        ! provebox exec one -c 'true >"$HOME/outside"' && [ -s "$HOME/outside" ] &&
        { provebox exec one --timeout 1s -- sleep 600 || [ $? = 124 ]; } &&
        provebox session stop one
}

mkdir "$HOME/.ssh"
echo secret >"$HOME/.ssh/key"
provebox doctor --json >"$RESULTS/doctor.json"

case $GUEST_HOST in
    *-no-userns | container) backends=auto ;;
    *) backends='auto landlock' ;;
esac

for backend in $backends; do
    git -c init.defaultBranch=main init -q "$HOME/project/$backend"
    cd "$HOME/project/$backend"
    check pipeline
    check move_across_directories
    check commit
    check build
    check keep_hooks
    check write_only_where_granted
    check read_credentials_only_if_named
    check time_out
    check hold_a_session
    [ "$GUEST_HOST" = container ] || check serve_itself
done

echo "$passed passed, $failed failed"
[ "$failed" = 0 ]

# What the tests of the tools share. It puts the built tools first on the path.
# shellcheck shell=sh
set -eu

PATH=${abs_top_builddir:?}/src/tools:$PATH

fail() {
    echo "FAIL: $*"
    exit 1
}

skip() {
    echo "SKIP: $*"
    exit 77
}

# Usage: exits STATUS COMMAND... Leaves what it printed in ./output.
exits() {
    expected=$1 status=0
    shift
    echo "--- $*"
    "$@" >output 2>&1 </dev/null || status=$?
    cat output
    [ "$status" = "$expected" ] || fail "expected status $expected, got $status"
}

# Usage: shows PATTERN [FILE]
shows() {
    grep -Eq -- "$1" "${2:-output}" || fail "expected '$1' in ${2:-the output}"
}

lacks() {
    ! grep -Eq -- "$1" output || fail "did not expect '$1' in the output"
}

# Usage: start NAME PATTERN COMMAND... Returns once a line matches, leaving that in $line and the
# process id in $started. All that the command prints goes to NAME.log.
start() {
    name=$1 pattern=$2
    shift 2
    echo "--- $* &"
    : >"$name.log"
    "$@" >>"$name.log" 2>&1 </dev/null &
    started=$!
    trap 'kill $running 2>/dev/null || true' EXIT
    running="${running:-} $started"
    awaits "$started" "$name" "$pattern"
}

# Usage: awaits PID NAME PATTERN
awaits() {
    # tail ends with the process, and grep at the first match.
    mkfifo following
    tail -n +1 -s 0.05 -f --pid="$1" "$2.log" >following &
    # shellcheck disable=SC2034 # For the caller.
    line=$(grep -E -m 1 -- "$3" following) || { cat "$2.log"; fail "$2 ended without '$3'"; }
    kill $! 2>/dev/null || true
    rm following
}

# Usage: ends STATUS PID NAME
ends() {
    status=0
    wait "$2" || status=$?
    running=$(echo "$running " | sed "s/ $2 / /")
    cat "$3.log"
    [ "$status" = "$1" ] || fail "expected status $1 from $3, got $status"
}

need_gpu() {
    ucx_perftest -l -t tag_lat -n 1 -w 0 -m cuda >output 2>&1 && return
    reason=$(sed -n 's/.*cannot use cuda memory: //p' output)
    if [ -z "$reason" ] || [ "${SKIFF_TEST_REQUIRE_GPU:-}" = 1 ] || [ "${SKIFF_TEST_SIM:-}" = 1 ]; then
        fail "$(cat output)"
    fi
    skip "$reason"
}

need_preloading() {
    ! nm -D "$abs_top_builddir/src/ucp/.libs/libucp.so.0" | grep -q ' __[amt]san_init' ||
        skip "a library built with a sanitizer cannot be preloaded"
}

# Usage: holds FILE EXPRESSION. The expression is Python's, about the JSON value `it`.
holds() {
    command -v python3 >/dev/null || skip "python3 is needed to read JSON"
    python3 -c 'import json, sys
it = json.load(open(sys.argv[1], encoding="utf-8"))
sys.exit(not eval("(" + sys.argv[2] + ")"))' "$@" || fail "expected $2 in $1"
}

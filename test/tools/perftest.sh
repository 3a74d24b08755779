# Batch files for ucx_perftest, and a way to run them.
# shellcheck shell=sh
# shellcheck source=test/tools/tools.sh
. "${abs_top_srcdir:?}/test/tools/tools.sh"

two_sided='tag_lat tag_bw tag_sync_lat tag_sync_bw ucp_am_lat ucp_am_bw stream_lat stream_bw'
for test in $two_sided ucp_put_lat ucp_put_bw ucp_get; do
    echo "$test -t $test"
done >transfers
printf 'short -s 8\n\n# A comment\nlong -s 100K -n 5\n' >sizes
for test in add fadd swap cswap; do
    echo "$test -t ucp_$test -s 4"
done >atomics

# Usage: runs RESULTS OPTION... Once in loopback, and once with a server.
runs() {
    results=$1
    shift
    start server '^Listening' ucx_perftest -p 0
    for where in -l "127.0.0.1 -p ${line##* }"; do
        # shellcheck disable=SC2086 # A list of words.
        exits 0 ucx_perftest $where -n 37 -w 2 "$@"
        [ "$(grep -c '^Final:' output)" = "$results" ] || fail "expected $results results"
    done
    ends 0 "$started" server
}

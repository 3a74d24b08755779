#!/bin/sh
# No test of the public interface passes on libraries that export Skiff's symbols and do nothing.
set -eu
: "${abs_top_builddir:?}" "${abs_top_srcdir:?}"
unset MAKEFLAGS MFLAGS MAKELEVEL SKIFF_TEST_ONLY SKIFF_TEST_CASE

# Every function returns 0, which is UCS_OK, and a finished operation.
mkdir lib
below=
for name in ucm ucs uct ucp; do
    nm -D --defined-only "$abs_top_builddir/src/$name/.libs/lib$name.so.0" |
        awk '$2 ~ /[TWi]/ { print "long " $3 "(void) { return 0; }" }
             $2 ~ /[BDRV]/ { print "char " $3 "[65536];" }' >$name.c
    # shellcheck disable=SC2086 # both are lists of words
    $CC -w -shared -fPIC $name.c -o lib/lib$name.so.0 -Wl,-soname,lib$name.so.0 \
        -Wl,--no-as-needed $below
    below="lib/lib$name.so.0 $below"
done

status=0
for folder in "$abs_top_builddir/test/apps" "$abs_top_builddir/test/api"; do
    # shellcheck disable=SC2016 # make expands it
    tests=$("$MAKE" -s -C "$folder" --eval='list-tests: ; @echo $(TESTS)' list-tests)
    # shellcheck disable=SC2086
    "$MAKE" -s -C "$folder" $tests
    for test in $tests; do
        result=0
        LD_LIBRARY_PATH="$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
            SKIFF_TEST_LIBDIRS=$PWD/lib SKIFF_TEST_PATIENCE=1 SKIFF_TEST_MAX_FAILURES=1 \
            abs_builddir=$folder abs_srcdir=$abs_top_srcdir/test/${folder##*/} \
            sh "$abs_top_srcdir/test/common/run-test" "$folder/$test" >output 2>&1 || result=$?
        echo "$test: status $result: $(grep -m 1 -E '^(FAIL|SKIP):' output)"
        if [ $result = 0 ] || grep -qE 'is loaded; SKIFF_TEST_LIBDIRS|error while loading' output; then
            echo "FAIL: expected $test to run on the empty libraries and fail: $(cat output)"
            status=1
        fi
    done
done
exit $status

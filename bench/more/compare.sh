# shellcheck shell=sh
# For tests of compare. A copy of the libraries under test stands in for the other library.
set -eu

mkdir other
for folder in $(echo "${SKIFF_TEST_LIBDIRS:?}" | tr : ' '); do
    find "$folder" -maxdepth 1 -name 'libuc[mpst].so.0' -exec cp -L {} other \;
done

compare() {
    python3 -B "${abs_top_srcdir:?}/bench/compare" --bench "${abs_builddir:?}/../skiff_bench" \
        --skiff "$SKIFF_TEST_LIBDIRS" --ucx other --repeat 1 --time 0.001 "$@" >output ||
        { cat output; exit 1; }
    cat output
}

expect_line() {
    grep -Eq "$1" output || { echo "FAIL: no line matches '$1'"; exit 1; }
}

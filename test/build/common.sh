# shellcheck shell=sh
# What the tests of the build system share.
set -eu
: "${abs_builddir:?}" "${abs_top_builddir:?}" "${abs_top_srcdir:?}"

# The make that runs the tests must not steer the ones that they run.
unset MAKEFLAGS MFLAGS MAKELEVEL

fail() {
    echo "FAIL: $*"
    exit 1
}

skip() {
    echo "SKIP: $*"
    exit 77
}

# shellcheck shell=sh
# Runs configure afresh in the test's own folder, and judges what it says.
# shellcheck source=test/build/common.sh
. "${abs_srcdir:?}/common.sh"

# configure refuses a source folder that is configured in place, so it gets a folder of links.
mkdir source
ln -s "$abs_top_srcdir"/* source
rm -f source/config.status

# The dependencies that this build was given, for machines where they are in no usual place.
for name in INIH SODIUM UTHASH ZYDIS CMOCKA; do
    for variable in "${name}_CFLAGS" "${name}_LIBS"; do
        export "$variable=$(sed -n "s/^$variable = //p" "$abs_builddir/Makefile")"
    done
done

# configure must find nvcc by itself.
unset NVCC

configure() {
    rm -rf build
    mkdir build
    (cd build && ../source/configure --no-create --cache-file=../cache "$@") >output 2>&1
}

says() {
    grep -qe "$1" output || fail "expected \"$1\" in: $(tail -n 20 output)"
}

refuses() {
    message=$1
    shift
    ! configure "$@" || fail "configure accepted $*"
    says "$message"
}

#!/bin/sh
# configure refuses what cannot work, naming the cause, and copes with unusual toolkits.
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

real=$(dirname "$(dirname "$NVCC")")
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

configure --without-cuda --disable-logging --enable-mt --with-verbs --without-java ||
    fail "configure refused the flags of a UCX recipe: $(tail output)"
says "CUDA: *no"
says "WARNING: --with-verbs"
! grep -e unrecognized -e with-java output || fail "a harmless flag drew a warning"

mkdir empty
refuses "empty has no include/cuda.h" --with-cuda="$PWD/empty"
refuses "empty lacks include/ucp/api/ucp.h" --with-ucx="$PWD/empty"
refuses "no headers of UCX 1.22" --with-reference-ucx="$PWD/empty"

if [ ! -e "$real/lib64/stubs/libcuda.so" ]; then
    echo "No toolkit with nvcc in a folder of its own: the cases that need one did not run."
    exit 0
fi

refuses "--with-nvcc-host-compiler=CXX" --with-cuda="$real" --with-nvcc-host-compiler=/absent/c++
refuses "correct --with-cuda-arch" --with-cuda="$real" --with-cuda-arch=11

# A toolkit with a space in its path, lib for lib64, and no static runtime.
toolkit="$PWD/a toolkit"
mkdir -p "$toolkit/lib"
ln -s "$real/include" "$real/bin" "$toolkit"
ln -s "$real/lib64/stubs" "$real"/lib64/libcudart.so* "$toolkit/lib"
configure --with-cuda="$toolkit" || fail "configure refused $toolkit: $(tail output)"
says "nvcc: .*/cuda-toolkit/bin/nvcc"
grep -q "^CUDART_LIBS='-L[^ ]*/cuda-toolkit/lib " build/config.log || fail "lib/ was not found"

#!/bin/sh
# configure takes the flags of UCX's recipes, and refuses a wrong folder by name.
# shellcheck source=test/build/configure.sh
. "${abs_srcdir:?}/configure.sh"

configure --without-cuda --disable-logging --enable-mt --with-rocm --without-verbs --without-java ||
    fail "configure refused the flags of a UCX recipe: $(tail output)"
says "CUDA: *no"
says "libfabric: *no"
says "WARNING: --with-rocm"
! grep -e unrecognized -e with-java output || fail "a harmless flag drew a warning"

mkdir empty
refuses "empty has no include/cuda.h" --with-cuda="$PWD/empty"
refuses "empty lacks include/ucp/api/ucp.h" --with-ucx="$PWD/empty"
refuses "no headers of UCX 1.22" --with-reference-ucx="$PWD/empty"

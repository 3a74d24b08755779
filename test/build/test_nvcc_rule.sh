#!/bin/sh
# A changed header rebuilds what nvcc made from it, with and without fast dependency tracking.
# shellcheck source=test/build/common.sh
. "${abs_srcdir:?}/common.sh"

[ "$NVCC" != no ] || skip "built without nvcc"

build() {
    "$MAKE" -f "$abs_builddir/Makefile" srcdir=. VPATH= top_srcdir="$abs_top_srcdir" \
        top_builddir="$abs_top_builddir" NVCC_GENCODE= nvcc_tracking="$tracking" V=1 "$@"
}

for tracking in fast_deps depcomp; do
    mkdir -p "$tracking/folder"
    cd "$tracking"
    echo '#define KERNEL first_name' >folder/name.h
    printf '#include "name.h"\n__global__ void KERNEL(void) {}\n' >folder/kernel.cu
    targets="folder/kernel.o folder/kernel.fatbin"

    for target in $targets; do
        build "$target"
        build -q "$target" || fail "$tracking: $target is out of date with nothing changed"
    done

    # Ageing what exists stands in for a wait on the file system's clock.
    touch -d '1 minute ago' folder/*
    echo '#define KERNEL second_name' >folder/name.h
    for target in $targets; do
        cp "$target" before
        build "$target"
        ! cmp -s before "$target" || fail "$tracking: $target did not follow its header"
    done

    rm folder/name.h
    build -n folder/kernel.o >/dev/null || fail "$tracking: a removed header stops make"
    cd ..
done

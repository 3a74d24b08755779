#!/bin/sh
# configure explains an nvcc that does not work, and copes with an unusual CUDA toolkit.
real=$(dirname "$(dirname "$NVCC")")
# shellcheck source=test/build/configure.sh
. "${abs_srcdir:?}/configure.sh"

[ -e "$real/lib64/stubs/libcuda.so" ] || skip "needs a CUDA toolkit in a folder of its own"

refuses "--with-nvcc-host-compiler=CXX" --with-cuda="$real" --with-nvcc-host-compiler=/absent/c++
refuses "correct --with-cuda-arch" --with-cuda="$real" --with-cuda-arch=11

# A toolkit with a space in its path, lib for lib64, and no static runtime.
toolkit="$PWD/a toolkit"
mkdir -p "$toolkit/lib"
ln -s "$real/include" "$real/bin" "$toolkit"
ln -s "$real/lib64/stubs" "$real"/lib64/libcudart.so* "$toolkit/lib"
configure --with-cuda="$toolkit" || fail "configure refused $toolkit: $(tail output)"
says "nvcc: .*/cuda-toolkit/bin/nvcc"
says "Static CUDA runtime: *no"
grep -q "^CUDART_LIBS='-L[^ ]*/cuda-toolkit/lib " build/config.log || fail "lib/ was not found"

# SKIFF_CUDA: is there a CUDA toolkit, and which of its libraries link? Needs no driver.
AC_DEFUN([SKIFF_CUDA], [
    AC_ARG_WITH([cuda],
        [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
            [support GPU memory, with the CUDA toolkit in DIR (default: detect)])],
        [], [with_cuda=detect])
    AC_ARG_ENABLE([cuda-static],
        [AS_HELP_STRING([--disable-cuda-static],
            [leave out the tests that link the static CUDA runtime (default: detect)])],
        [], [enable_cuda_static=detect])
    AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit, when --with-cuda names none])
    AC_ARG_VAR([CUDA_CPPFLAGS], [preprocessor flags for the CUDA headers])
    AC_ARG_VAR([CUDA_DRIVER_LIBS], [linker flags for the CUDA driver's stub])
    AC_ARG_VAR([CUDART_LIBS], [linker flags for the shared CUDA runtime])
    AC_ARG_VAR([CUDART_STATIC_LIBS], [linker flags for the static CUDA runtime])

    have_cuda=no have_cuda_static=no cuda_root=
    AS_IF([test "$with_cuda" != no], [_SKIFF_CUDA_ROOT])
    AS_IF([test -n "$cuda_root$CUDA_CPPFLAGS" && test "$with_cuda" != no], [_SKIFF_CUDA_LIBRARIES])

    AS_IF([test $have_cuda = yes],
        [AC_DEFINE([HAVE_CUDA], [1], [Define to support GPU memory.])],
        [AS_CASE([$with_cuda], [no|detect], [], [AC_MSG_ERROR([--with-cuda: $cuda_problem.
Name the toolkit's folder with --with-cuda=DIR, or build with --without-cuda.])])
         CUDA_CPPFLAGS= CUDA_DRIVER_LIBS= CUDART_LIBS=])
    AS_IF([test $have_cuda_static = no], [
        test "$enable_cuda_static" != yes ||
            AC_MSG_ERROR([--enable-cuda-static: libcudart_static.a does not link (see config.log)])
        CUDART_STATIC_LIBS=
    ])
    AM_CONDITIONAL([HAVE_CUDA], [test $have_cuda = yes])
    AM_CONDITIONAL([HAVE_CUDA_STATIC], [test $have_cuda_static = yes])
])

# Sets cuda_root to the toolkit, and cuda_target to its part that holds include/ and the libraries.
AC_DEFUN([_SKIFF_CUDA_ROOT], [
    AC_MSG_CHECKING([for the CUDA toolkit])
    skiff_try_cuda_root() {
        test -z "$cuda_root" && test -n "$[1]" || return 0
        for skiff_dir in "" "/targets/$host_cpu-linux" /targets/sbsa-linux; do
            if test -f "$[1]$skiff_dir/include/cuda.h"; then
                cuda_root=$(cd "$[1]" && pwd) cuda_target=$skiff_dir
                break
            fi
        done
    }
    AS_CASE([$with_cuda], [yes|detect], [
        cuda_problem="no toolkit beside nvcc, in CUDA_HOME, /usr/local/cuda*, /opt/cuda or /usr"
        skiff_try_cuda_root "$CUDA_HOME"
        if skiff_nvcc=$(command -v "${NVCC:-nvcc}"); then
            skiff_try_cuda_root "$(dirname "$(readlink -f "$skiff_nvcc")")/.."
        fi
        for skiff_root in /usr/local/cuda /opt/cuda /usr/local/cuda-* /usr; do
            skiff_try_cuda_root "$skiff_root"
        done
    ], [
        cuda_problem="$with_cuda has no include/cuda.h"
        skiff_try_cuda_root "$with_cuda"
    ])
    AC_MSG_RESULT([${cuda_root:-no}])

    # Neither make nor libtool can carry a space in a flag, so such a path goes through a link.
    AS_CASE([$cuda_root], [*" "*], [ln -sfn "$cuda_root" cuda-toolkit; cuda_root=$PWD/cuda-toolkit])
    cuda_target=$cuda_root$cuda_target
])

AC_DEFUN([_SKIFF_CUDA_LIBRARIES], [
    # Naming /usr's folders would put a system's UCX ahead of the library under test.
    cuda_search= cuda_stubs= cuda_runpath=
    if test -n "$cuda_root" && test "$cuda_root" != /usr; then
        : "${CUDA_CPPFLAGS:=-isystem $cuda_target/include}"
        SKIFF_FIND_LIBDIR([skiff_libdir], [$cuda_target], [libcudart.so])
        cuda_search=${skiff_libdir:+-L$skiff_libdir}
        cuda_runpath=${skiff_libdir:+-Wl,-rpath,$skiff_libdir}
    fi
    # If this toolkit has no static runtime, the linker must not find another toolkit's.
    if test -z "$cuda_search" || test -f "$skiff_libdir/libcudart_static.a"; then
        : "${CUDART_STATIC_LIBS:=$cuda_search -lcudart_static -ldl -lrt -lpthread}"
    fi
    # The stub stands in for the driver when linking, and must never be found when running.
    SKIFF_FIND_LIBDIR([skiff_libdir], [$cuda_target], [stubs/libcuda.so])
    cuda_stubs=${skiff_libdir:+-L$skiff_libdir/stubs}
    : "${CUDA_DRIVER_LIBS:=$cuda_stubs -lcuda}"
    : "${CUDART_LIBS:=$cuda_search $cuda_runpath -lcudart}"

    AC_MSG_CHECKING([whether the CUDA driver's stub and the runtime link])
    cuda_problem="cannot link with $CUDA_DRIVER_LIBS (config.log says why)"
    SKIFF_TRY_LINK([$CUDA_CPPFLAGS], [$CUDA_DRIVER_LIBS], [cuda.h], [cuInit], [have_cuda=yes])
    AS_IF([test $have_cuda = yes], [
        cuda_problem="cannot link with $CUDART_LIBS (config.log says why)"
        SKIFF_TRY_LINK([$CUDA_CPPFLAGS], [$CUDART_LIBS], [cuda_runtime_api.h], [cudaMalloc],
            [], [have_cuda=no])
    ])
    AC_MSG_RESULT([$have_cuda])

    AS_IF([test $have_cuda = yes && test "$enable_cuda_static" != no], [
        AC_MSG_CHECKING([whether the static CUDA runtime links])
        SKIFF_TRY_LINK([$CUDA_CPPFLAGS], [$CUDART_STATIC_LIBS], [cuda_runtime_api.h], [cudaMalloc],
            [have_cuda_static=yes])
        AC_MSG_RESULT([$have_cuda_static])
    ])
])

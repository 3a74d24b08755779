# SKIFF_NVCC: is there an nvcc whose objects link, and for which GPUs does it compile?
AC_DEFUN([SKIFF_NVCC], [
    AC_ARG_VAR([NVCC], [the CUDA compiler, or "no" to build without one])
    AC_ARG_VAR([NVCCFLAGS], [flags for nvcc, such as -G or --keep (default: -O2 -g)])
    AC_ARG_WITH([nvcc-host-compiler],
        [AS_HELP_STRING([--with-nvcc-host-compiler=CXX],
            [the C++ compiler that nvcc calls (default: nvcc's choice)])])
    AC_ARG_WITH([cuda-arch],
        [AS_HELP_STRING([--with-cuda-arch=LIST],
            [compute capabilities to compile for, such as 80,90 (default: each major one)])])
    AC_ARG_WITH([nvcc-gencode],
        [AS_HELP_STRING([--with-nvcc-gencode=FLAGS],
            [nvcc's architecture flags in full, in place of --with-cuda-arch])])

    have_nvcc=no nvcc_was_named=$NVCC
    AS_IF([test $have_cuda = yes && test "$NVCC" != no], [
        AC_MSG_CHECKING([for nvcc])
        test -n "$NVCC" || NVCC=$(PATH=$cuda_root/bin:$PATH; command -v nvcc)
        AC_MSG_RESULT([${NVCC:-no}])
        AS_IF([test -n "$NVCC"], [_SKIFF_NVCC_FLAGS _SKIFF_NVCC_WORKS])
    ])
    AS_IF([test $have_nvcc = yes],
        [AC_DEFINE([HAVE_NVCC], [1], [Define where CUDA kernels can be compiled.])], [NVCC=no])
    AC_SUBST([NVCC_BASE_FLAGS])
    AC_SUBST([NVCC_GENCODE])
    AM_CONDITIONAL([HAVE_NVCC], [test $have_nvcc = yes])
])

AC_DEFUN([_SKIFF_NVCC_FLAGS], [
    : "${NVCCFLAGS=-O2 -g}"
    # Without exceptions and guarded statics, launch stubs link with no C++ library.
    NVCC_BASE_FLAGS="-forward-unknown-to-host-compiler -Wno-deprecated-gpu-targets"
    AS_VAR_APPEND([NVCC_BASE_FLAGS], [" -Xcompiler -fPIC,-fno-exceptions,-fno-threadsafe-statics"])
    AS_CASE([$with_nvcc_host_compiler], [""|yes|no], [],
        [AS_VAR_APPEND([NVCC_BASE_FLAGS], [" -ccbin $with_nvcc_host_compiler"])])

    AS_CASE([$with_cuda_arch],
        [""|yes|no], [cuda_archs=$($NVCC --list-gpu-code 2>&AS_MESSAGE_LOG_FD |
                          $SED -n 's/^sm_\(7@<:@05@:>@\|80\|90\|100\|120\)$/\1/p' | sort -n)],
        [*@<:@!0-9af,@:>@*], [AC_MSG_ERROR([--with-cuda-arch takes a list such as 80,90, not $with_cuda_arch])],
        [cuda_archs=$(echo "$with_cuda_arch" | tr , '\n' | sort -n)])
    NVCC_GENCODE=
    for skiff_arch in $cuda_archs; do
        # The driver can compile the oldest architecture's PTX for any GPU that is not listed.
        : "${NVCC_GENCODE:=-gencode=arch=compute_$skiff_arch,code=compute_$skiff_arch}"
        AS_VAR_APPEND([NVCC_GENCODE], [" -gencode=arch=compute_$skiff_arch,code=sm_$skiff_arch"])
    done
    AS_CASE([$with_nvcc_gencode], [""|yes|no], [cuda_archs=$(echo $cuda_archs)],
        [NVCC_GENCODE=$with_nvcc_gencode cuda_archs=$with_nvcc_gencode])
])

# Compiles a kernel launch and links it as the Makefiles will. A failure is fatal if CUDA or
# this nvcc was asked for.
AC_DEFUN([_SKIFF_NVCC_WORKS], [
    AC_MSG_CHECKING([whether nvcc's objects compile and link])
    mkdir -p conftest.nvcc
    cat >conftest.nvcc/probe.cu <<EOF
__global__ void kernel(void) {}
int main(void) { kernel<<<1, 1>>>(); return 0; }
EOF
    if (set -x; cd conftest.nvcc &&
        $NVCC $NVCC_BASE_FLAGS $NVCC_GENCODE $CUDA_CPPFLAGS $NVCCFLAGS -c probe.cu -o probe.o &&
        $CC $CFLAGS $LDFLAGS probe.o $CUDART_LIBS -o probe) >conftest.nvcc/log 2>&1; then
        have_nvcc=yes
    fi
    cat conftest.nvcc/log >&AS_MESSAGE_LOG_FD
    nvcc_error=$($GREP -v '^+' conftest.nvcc/log | $SED 12q)
    rm -rf conftest.nvcc
    AC_MSG_RESULT([$have_nvcc])

    AS_IF([test $have_nvcc = no], [
        AS_IF([$NVCC --version >/dev/null 2>&1], [AS_CASE([$nvcc_error],
            [*"unsupported "*" version"*],
                [nvcc_advice="The host compiler is too new for this nvcc: name an older one with --with-nvcc-host-compiler=CXX."],
            [*"gpu architecture"*],
                [nvcc_advice="This nvcc lacks an architecture: correct --with-cuda-arch or --with-nvcc-gencode."],
            [*"host compiler"*|*cc1plus*|*"No such file"*],
                [nvcc_advice="nvcc has no working host compiler: install g++, or name one with --with-nvcc-host-compiler=CXX."],
            [nvcc_advice="Check NVCCFLAGS, and that nvcc belongs to the toolkit of --with-cuda=DIR."])],
            [nvcc_advice="$NVCC cannot be run: correct NVCC or --with-cuda=DIR."])
        nvcc_error="nvcc does not work:
$nvcc_error
$nvcc_advice
NVCC=no builds without it: GPU memory still works, but small GPU messages are slower."
        AS_IF([test "$with_cuda$nvcc_was_named" = detect],
            [AC_MSG_WARN([$nvcc_error])], [AC_MSG_ERROR([$nvcc_error])])
    ])
])

AC_PREREQ([2.69])
AC_INIT([skiff], [0.1.0])
AC_CONFIG_SRCDIR([src/library.am])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# Off the loader's path, so that a bare `make install` never shadows a system's UCX.
AC_PREFIX_DEFAULT([/opt/skiff])

# The version of UCX that pkg-config and CMake report.
AC_SUBST([UCX_VERSION], [1.22.0])
SKIFF_UCX_RECIPE_FLAGS

# ---- Tools ----

AC_CANONICAL_HOST
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Skiff runs on Linux only, not on $host_os])])
AC_PROG_CC
AM_PROG_AS
AM_PROG_AR
LT_INIT([disable-static])
AC_ARG_VAR([PKG_CONFIG], [the pkg-config program (optional)])
AC_PATH_TOOL([PKG_CONFIG], [pkg-config])

# ---- The library under test ----

SKIFF_EXTERNAL_UCX
SKIFF_FEATURES
SKIFF_REFERENCE_UCX

# ---- What the library needs ----

have_zydis=no have_fabric=no
AS_IF([test "$with_ucx" = no], [
    SKIFF_DEPENDENCY([INIH], [inih], [-linih], [ini.h], [ini_parse], [],
        [SKIFF_MISSING([inih], [libinih-dev], [inih-devel], [INIH_CFLAGS and INIH_LIBS])])
    SKIFF_DEPENDENCY([SODIUM], [libsodium], [-lsodium], [sodium.h], [sodium_init], [],
        [SKIFF_MISSING([libsodium], [libsodium-dev], [libsodium-devel],
            [SODIUM_CFLAGS and SODIUM_LIBS])])
    SKIFF_UTHASH
    SKIFF_ZYDIS
    SKIFF_FABRIC
])
AM_CONDITIONAL([HAVE_ZYDIS], [test $have_zydis = yes])
AM_CONDITIONAL([HAVE_FABRIC], [test $have_fabric = yes])

SKIFF_CUDA
SKIFF_NVCC

# ---- What the tests need ----

SKIFF_DEPENDENCY([CMOCKA], [cmocka], [-lcmocka], [cmocka.h], [print_message], [],
    [SKIFF_MISSING([cmocka], [libcmocka-dev], [libcmocka-devel], [CMOCKA_CFLAGS and CMOCKA_LIBS])])
SKIFF_TCMALLOC

AC_OPENMP
AS_CASE([$ac_cv_prog_c_openmp], [""|unsupported], [have_openmp=no], [have_openmp=yes])
AM_CONDITIONAL([HAVE_OPENMP], [test $have_openmp = yes])

# ---- Warnings: last, because the probes above are not written for -Werror ----

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings fatal])])
AS_IF([test "$enable_werror" = yes], [CFLAGS="$CFLAGS -Wall -Wextra -Werror"])

# ---- Output ----

# src/library.am sets this. Declaring it keeps Automake from taking it for a misspelt target.
AC_SUBST([LIBRARY_LDFLAGS])
AM_SUBST_NOTMAKE([LIBRARY_LDFLAGS])

# Recipes name these folders in full, but pkg-config can move only what starts with ${prefix}.
m4_foreach_w([skiff_folder], [exec_prefix libdir includedir], [
    AS_CASE([$skiff_folder], [NONE], [relative='${prefix}'],
        ["$prefix"|"$prefix"/*], [relative='${prefix}'${skiff_folder[#]"$prefix"}],
        [relative=$skiff_folder])
    AC_SUBST([pc_]skiff_folder, [$relative])
])

AC_CONFIG_FILES([
    Makefile
    src/ucm/Makefile src/ucs/Makefile src/uct/Makefile src/ucp/Makefile
    test/common/Makefile test/sim/Makefile test/fabric/Makefile test/unit/Makefile
    test/apps/Makefile
    test/api/Makefile test/abi/Makefile test/build/Makefile test/clients/Makefile
    test/model/Makefile test/fuzz/Makefile
    src/tools/measure/Makefile src/tools/Makefile test/tools/Makefile
    test/apps/profiling/Makefile test/apps/iodemo/Makefile
    test/faults/Makefile test/python/Makefile bench/Makefile bench/more/Makefile examples/Makefile
    test/sabotage/Makefile
    contrib/consumers/Makefile contrib/consumers/ucx-config-version.cmake
    contrib/consumers/ucx.pc contrib/consumers/ucx-uct.pc contrib/consumers/ucx-ucs.pc
])
AC_OUTPUT

AS_IF([test "$with_ucx" = no], [under_test="Skiff, to be installed in $prefix"],
    [under_test="the UCX in $with_ucx"])
test $have_cuda = no || have_cuda=${cuda_root:-yes}
test $have_nvcc = no || have_nvcc="$NVCC, for $cuda_archs"
AC_MSG_NOTICE([Skiff $PACKAGE_VERSION is configured.

  Library under test:   $under_test
  Compiler:             $CC $CFLAGS
  CUDA:                 $have_cuda
  nvcc:                 $have_nvcc
  Static CUDA runtime:  $have_cuda_static
  Zydis (x86 hooks):    $have_zydis
  libfabric:            $have_fabric
  tcmalloc:             $have_tcmalloc
  OpenMP:               $have_openmp
  UCX to compare with:  ${REFERENCE_UCX:-none}
])

AC_PREREQ([2.69])
AC_INIT([skiff], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_PREFIX_DEFAULT([/opt/skiff])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([SODIUM], [libsodium])
PKG_CHECK_MODULES([CMOCKA], [cmocka])

AC_CONFIG_FILES([
    Makefile
    src/ucm/Makefile src/ucs/Makefile src/uct/Makefile src/ucp/Makefile
    test/common/Makefile test/sim/Makefile test/unit/Makefile test/apps/Makefile
    test/api/Makefile test/abi/Makefile test/build/Makefile test/clients/Makefile
    bench/Makefile examples/Makefile
])
AC_OUTPUT

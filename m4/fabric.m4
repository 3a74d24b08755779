# SKIFF_FABRIC: libfabric's headers. libuct opens the library itself at run time, if it is needed.
AC_DEFUN([SKIFF_FABRIC], [
    AC_ARG_WITH([verbs], [AS_HELP_STRING([--with-verbs], [the same as --with-libfabric])])
    AC_ARG_WITH([libfabric],
        [AS_HELP_STRING([--with-libfabric@<:@=PREFIX@:>@],
            [reach RDMA networks through libfabric @<:@default: if it is installed@:>@])],
        [], [AS_CASE([$with_verbs], [""], [with_libfabric=check], [no], [with_libfabric=no],
                 [with_libfabric=yes])])
    AC_ARG_VAR([FABRIC_CFLAGS], [compiler flags for libfabric])
    AS_CASE([$with_libfabric], [yes|no|check], [],
        [FABRIC_CFLAGS="-I$with_libfabric/include $FABRIC_CFLAGS"])

    AS_IF([test "$with_libfabric" != no], [
        AC_MSG_CHECKING([for libfabric 1.11 or later])
        skiff_saved_CPPFLAGS=$CPPFLAGS CPPFLAGS="$FABRIC_CFLAGS $CPPFLAGS"
        AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
            #include <rdma/fabric.h>
            _Static_assert(FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 11, "too old");]])],
            [have_fabric=yes])
        CPPFLAGS=$skiff_saved_CPPFLAGS
        AC_MSG_RESULT([$have_fabric])
        # The tests put a stricter library in front of this one.
        AS_CASE([$with_libfabric], [yes|check], [LIBFABRIC=$($CC -print-file-name=libfabric.so.1)],
            [LIBFABRIC=$with_libfabric/lib/libfabric.so.1])
        AC_SUBST([LIBFABRIC])
        test "$have_fabric" = yes || test "$with_libfabric" = check ||
            SKIFF_MISSING([libfabric], [libfabric-dev], [libfabric-devel], [FABRIC_CFLAGS])
    ])
])

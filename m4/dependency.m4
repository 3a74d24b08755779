# Finds the libraries that Skiff is built with.

# SKIFF_TRY_LINK(CPPFLAGS, LIBS, HEADER, SYMBOL, IF-SO, IF-NOT)
# Links a program that uses SYMBOL. IF-SO can inspect it as conftest$EXEEXT.
AC_DEFUN([SKIFF_TRY_LINK], [
    skiff_saved_CPPFLAGS=$CPPFLAGS skiff_saved_LIBS=$LIBS
    CPPFLAGS="$1 $CPPFLAGS" LIBS="$2 $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[
        #include <setjmp.h>
        #include <stdarg.h>
        #include <stddef.h>
        #include <stdint.h>
        #include <$3>]], [[void *volatile used = (void *)&$4; return !used;]])], [$5], [$6])
    CPPFLAGS=$skiff_saved_CPPFLAGS LIBS=$skiff_saved_LIBS
])

# SKIFF_DEPENDENCY(NAME, MODULE, USUAL-LIBS, HEADER, SYMBOL, IF-FOUND, IF-NOT)
# Sets NAME_CFLAGS and NAME_LIBS: from the user, else from pkg-config, else to USUAL-LIBS.
AC_DEFUN([SKIFF_DEPENDENCY], [
    AC_ARG_VAR([$1_CFLAGS], [compiler flags for $2, in place of pkg-config's])
    AC_ARG_VAR([$1_LIBS], [linker flags for $2, in place of pkg-config's])
    AC_MSG_CHECKING([for $2])
    if test -z "${$1_CFLAGS}${$1_LIBS}" && "${PKG_CONFIG:-false}" --exists $2; then
        $1_CFLAGS=$("$PKG_CONFIG" --cflags $2)
        $1_LIBS=$("$PKG_CONFIG" --libs $2)
    fi
    : "${$1_LIBS:=$3}"
    SKIFF_TRY_LINK([${$1_CFLAGS}], [${$1_LIBS}], [$4], [$5],
        [AC_MSG_RESULT([yes]); $6],
        [AC_MSG_RESULT([no]); $1_CFLAGS= $1_LIBS=; $7])
])

# SKIFF_MISSING(WHAT, DEBIAN-PACKAGE, FEDORA-PACKAGE, VARIABLES)
AC_DEFUN([SKIFF_MISSING], [AC_MSG_ERROR([$1 is missing or unusable (config.log says why).
Install $2 (apt) or $3 (dnf), as contrib/quickstart deps does, or set $4.])])

# SKIFF_UTHASH: a header with no library.
AC_DEFUN([SKIFF_UTHASH], [
    AC_ARG_VAR([UTHASH_CFLAGS], [compiler flags for uthash])
    AC_MSG_CHECKING([for uthash])
    SKIFF_TRY_LINK([$UTHASH_CFLAGS], [], [uthash.h], [malloc], [AC_MSG_RESULT([yes])],
        [SKIFF_MISSING([uthash], [uthash-dev], [uthash-devel], [UTHASH_CFLAGS])])
])

# SKIFF_ZYDIS: the x86 decoder. libucm opens it when it installs a hook, so it needs the soname.
AC_DEFUN([SKIFF_ZYDIS], [
    AC_ARG_VAR([ZYDIS_SONAME], [the name under which Zydis is opened at run time])
    AS_CASE([$host_cpu], [x86_64], [
        SKIFF_DEPENDENCY([ZYDIS], [zydis], [-lZydis], [Zydis/Zydis.h], [ZydisDecoderDecodeFull],
            [test -n "$ZYDIS_SONAME" || ZYDIS_SONAME=$($OBJDUMP -p conftest$EXEEXT |
                 $SED -n 's/^ *NEEDED *\(libZydis.*\)/\1/p')])
        test -n "$ZYDIS_SONAME" || SKIFF_MISSING([The shared library of Zydis 4],
            [libzydis-dev], [zydis-devel], [ZYDIS_CFLAGS and ZYDIS_LIBS])
        have_zydis=yes
        AC_DEFINE([HAVE_ZYDIS], [1], [Define where x86 instructions can be decoded.])
        AC_DEFINE_UNQUOTED([ZYDIS_SONAME], ["$ZYDIS_SONAME"], [The soname of Zydis.])
    ])
])

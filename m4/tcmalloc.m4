# SKIFF_TCMALLOC: is there a tcmalloc to test the memory hooks with?
AC_DEFUN([SKIFF_TCMALLOC], [
    AC_ARG_WITH([tcmalloc],
        [AS_HELP_STRING([--without-tcmalloc], [leave out the tcmalloc test (default: detect)])],
        [], [with_tcmalloc=detect])
    have_tcmalloc=no
    AS_IF([test "$with_tcmalloc" != no], [
        SKIFF_DEPENDENCY([TCMALLOC], [libtcmalloc_minimal], [-ltcmalloc_minimal],
            [gperftools/tcmalloc.h], [tc_malloc], [have_tcmalloc=yes],
            [test "$with_tcmalloc" = detect || SKIFF_MISSING([tcmalloc], [libgoogle-perftools-dev],
                 [gperftools-devel], [TCMALLOC_CFLAGS and TCMALLOC_LIBS])])
    ])
    AM_CONDITIONAL([HAVE_TCMALLOC], [test $have_tcmalloc = yes])
])

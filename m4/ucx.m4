# Finds installed copies of UCX: one to test in place of Skiff, and one to compare Skiff with.

# SKIFF_FIND_LIBDIR(VARIABLE, PREFIX, FILE): the library folder of PREFIX that has FILE, or "".
AC_DEFUN([SKIFF_FIND_LIBDIR], [
    $1=
    for skiff_dir in "$2/lib64" "$2/lib" "$2/lib/$($CC -print-multiarch 2>/dev/null)"; do
        if test -f "$skiff_dir/$3"; then
            $1=$skiff_dir
            break
        fi
    done
])

# SKIFF_EXTERNAL_UCX: --with-ucx.
AC_DEFUN([SKIFF_EXTERNAL_UCX], [
    AC_ARG_WITH([ucx],
        [AS_HELP_STRING([--with-ucx=PREFIX],
            [build only the tests, and run them on the UCX (or Skiff) installed in PREFIX])],
        [], [with_ucx=no])
    TEST_SUBJECT=skiff
    AS_CASE([$with_ucx], [no], [], [yes], [with_ucx=/usr], [/*], [], [with_ucx=$PWD/$with_ucx])
    AS_IF([test "$with_ucx" != no], [
        with_ucx=${with_ucx%/}
        SKIFF_FIND_LIBDIR([EXTERNAL_UCX_LIBDIR], [$with_ucx], [libucp.so])
        if test -z "$EXTERNAL_UCX_LIBDIR" || test ! -f "$with_ucx/include/ucp/api/ucp.h"; then
            AC_MSG_ERROR([--with-ucx: $with_ucx lacks include/ucp/api/ucp.h or libucp.so.
Name the prefix of a UCX that is installed with its development files.])
        fi
        EXTERNAL_UCX_INCLUDEDIR=$with_ucx/include
        skiff_header=$with_ucx/include/ucp/api/ucp_version.h
        $GREP -q Skiff "$skiff_header" ||
            TEST_SUBJECT=ucx-1.$($SED -n 's/^.define  *UCP_API_MINOR  *//p' "$skiff_header")
        # UCX keeps its CUDA support in a module.
        if test $TEST_SUBJECT != skiff && test "$with_cuda" != no &&
           test ! -e "$EXTERNAL_UCX_LIBDIR/ucx/libuct_cuda.so.0"; then
            AC_MSG_WARN([the UCX in $with_ucx has no CUDA module, so the GPU tests are left out])
            with_cuda=no
        fi
    ])
    # The library's name in test/common/expected-failures.
    AC_SUBST([TEST_SUBJECT])
    AC_SUBST([EXTERNAL_UCX_INCLUDEDIR])
    AC_SUBST([EXTERNAL_UCX_LIBDIR])
    AM_CONDITIONAL([EXTERNAL_UCX], [test "$with_ucx" != no])
])

# SKIFF_REFERENCE_UCX: --with-reference-ucx.
AC_DEFUN([SKIFF_REFERENCE_UCX], [
    AC_ARG_WITH([reference-ucx],
        [AS_HELP_STRING([--with-reference-ucx=PREFIX],
            [compare Skiff with the UCX 1.22 in PREFIX (default: detect)])],
        [], [with_reference_ucx=detect])
    AC_MSG_CHECKING([for a UCX 1.22 to compare with])
    AS_CASE([$with_reference_ucx],
        [no], [skiff_prefixes=],
        [yes|detect], [skiff_prefixes="$CONDA_PREFIX /usr/local /usr"],
        [/*], [skiff_prefixes=${with_reference_ucx%/}],
        [skiff_prefixes=$PWD/$with_reference_ucx])
    REFERENCE_UCX=
    for skiff_prefix in $skiff_prefixes; do
        skiff_header=$skiff_prefix/include/ucp/api/ucp_version.h
        # An installed Skiff reports 1.22 too, and would agree with anything.
        if $GREP -qs 'define  *UCP_API_MINOR  *22' "$skiff_header" &&
           ! $GREP -q Skiff "$skiff_header"; then
            REFERENCE_UCX=$skiff_prefix
            break
        fi
    done
    AC_MSG_RESULT([${REFERENCE_UCX:-no}])
    AS_CASE([$REFERENCE_UCX:$with_reference_ucx], [:no|:detect|?*:*], [],
        [AC_MSG_ERROR([--with-reference-ucx: no headers of UCX 1.22 under $skiff_prefixes])])
    AC_SUBST([REFERENCE_UCX])
])

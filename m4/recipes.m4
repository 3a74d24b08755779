# SKIFF_UCX_RECIPE_FLAGS: accepts the options that packaging recipes pass to UCX's configure.
AC_DEFUN([SKIFF_UCX_RECIPE_FLAGS], [
    # Skiff has one build, which is thread-safe, checks its arguments and installs every header.
    m4_foreach_w([skiff_option], [assertions backtrace-detail cma compiler-opt debug devel-headers
                                  doxygen-doc examples logging mt numa optimizations params-check
                                  profiling test-apps],
        [AC_ARG_ENABLE(skiff_option)])

    m4_foreach_w([skiff_option], [avx bfd cm dc devx dm efa fuse3 gdrcopy go ib-hw-tm java knem mad
                                  march mcpu mlx5 mlx5-dv rc rdmacm rocm sse41 sse42 ud ugni
                                  valgrind xpmem ze],
        [AC_ARG_WITH(skiff_option, [], [_SKIFF_LACKS([--with-]skiff_option, [$withval])])])
    m4_foreach_w([skiff_option], [fault-injection gtest stats tuning ucg],
        [AC_ARG_ENABLE(skiff_option, [], [_SKIFF_LACKS([--enable-]skiff_option, [$enableval])])])
])

AC_DEFUN([_SKIFF_LACKS],
    [test "$2" = no || AC_MSG_WARN([$1 is ignored: Skiff does not have this feature of UCX])])

# SKIFF_FEATURES: which of the newer interfaces can the tests use on the library under test?
AC_DEFUN([SKIFF_FEATURES], [
    have_every_feature=yes
    _SKIFF_FEATURE([UCP_COPY_HEADER], [ucp/api/ucp.h], [UCP_AM_SEND_FLAG_COPY_HEADER])
    _SKIFF_FEATURE([UCP_DEVICE], [ucp/api/ucp.h], [UCP_FEATURE_DEVICE])
    _SKIFF_FEATURE([UCP_DT_QUERY], [ucp/api/ucp.h], [ucp_dt_query])
    _SKIFF_FEATURE([UCP_EP_USER_DATA], [ucp/api/ucp.h], [UCP_EP_ATTR_FIELD_USER_DATA])
    _SKIFF_FEATURE([UCP_MEMH_PACK], [ucp/api/ucp.h], [ucp_memh_pack])
    _SKIFF_FEATURE([UCP_RKEY_COMPARE], [ucp/api/ucp.h], [ucp_rkey_compare])
    _SKIFF_FEATURE([UCP_SGL], [ucp/api/ucp.h], [UCP_DATATYPE_SGL])
    _SKIFF_FEATURE([UCM_MEM_FLAGS], [ucm/api/ucm.h], [((ucm_event_t *)0)->mem_type.mem_flags])
    _SKIFF_FEATURE([UCS_PRINT_FILTER], [ucs/config/parser.h],
        [ucs_config_parser_print_all_opts(0, 0, 0, 0, 0)])
    AM_CONDITIONAL([HAVE_EVERY_FEATURE], [test $have_every_feature = yes])
])

# _SKIFF_FEATURE(NAME, HEADER, EXPRESSION): defines HAVE_NAME if EXPRESSION compiles.
# Skiff is not probed, so that losing a feature breaks its tests instead of skipping them.
AC_DEFUN([_SKIFF_FEATURE], [
    skiff_found=yes
    AS_IF([test "$with_ucx" != no], [
        AC_MSG_CHECKING([for $3])
        skiff_saved_CPPFLAGS=$CPPFLAGS
        CPPFLAGS="-D_GNU_SOURCE -I$EXTERNAL_UCX_INCLUDEDIR $CPPFLAGS"
        AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$2>]], [[(void)($3);]])],
            [], [skiff_found=no have_every_feature=no])
        CPPFLAGS=$skiff_saved_CPPFLAGS
        AC_MSG_RESULT([$skiff_found])
    ])
    AS_IF([test $skiff_found = yes], [AC_DEFINE([HAVE_$1], [1], [Define if $2 has $3.])])
])

# Programs that check how the libraries load, configure themselves and watch memory.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am
include $(top_srcdir)/m4/cuda.am

AM_CPPFLAGS += $(TEST_CPPFLAGS)
LDADD = $(TEST_UCP_LIBS) $(UCX_LIBS)

# UCX's headers draw this warning.
if EXTERNAL_UCX
AM_CFLAGS += -Wno-sign-compare
endif

loading_sources = loading.c loading.h
app_tests = test_ucp_dlopen test_link_map test_dlopen_cfg_print test_ucp_config test_memtrack_limit

check_PROGRAMS = ucp_user $(app_tests)
TESTS = $(app_tests)

# One client of libucp, as a program and as a plugin. Without an -rpath, libtool builds no plugin.
check_LTLIBRARIES = ucp_plugin.la
ucp_plugin_la_SOURCES = ucp_user.c ucp_user.h
ucp_plugin_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,--enable-new-dtags \
                        -Wl,-rpath,$(UCX_LIBDIRS)
ucp_plugin_la_LIBADD = $(LDADD)
ucp_user_SOURCES = ucp_user.c
ucp_user_CPPFLAGS = $(AM_CPPFLAGS) -DUCP_USER_PROGRAM

test_ucp_dlopen_SOURCES = test_ucp_dlopen.c $(loading_sources)
test_ucp_dlopen_LDADD = $(TEST_LIBS)

test_link_map_SOURCES = test_link_map.c $(loading_sources)
test_link_map_LDFLAGS = $(AM_LDFLAGS) -export-dynamic -Wl,-rpath,$(abs_builddir)/.libs

test_dlopen_cfg_print_SOURCES = test_dlopen_cfg_print.c $(loading_sources)
test_dlopen_cfg_print_LDADD = $(TEST_LIBS)

test_ucp_config_SOURCES = test_ucp_config.c $(loading_sources)

test_memtrack_limit_SOURCES = test_memtrack_limit.c $(loading_sources)
test_memtrack_limit_LDADD = $(TEST_LIBS) $(UCS_LIBS)

if HAVE_OPENMP
app_tests += test_init_mt
test_init_mt_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
endif

if HAVE_CUDA
app_tests += test_no_cuda_ctx
TESTS += test_no_cuda_ctx.sim
test_no_cuda_ctx_SOURCES = test_no_cuda_ctx.c $(loading_sources)
endif

if HAVE_NVCC
app_tests += test_cuda_get_symbol_address
test_cuda_get_symbol_address_SOURCES = test_cuda_get_symbol_address.cu
test_cuda_get_symbol_address_LDADD = $(LDADD) $(CUDART_LIBS)
endif

include $(srcdir)/hooks.am

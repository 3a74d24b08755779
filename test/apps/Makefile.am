# Programs that check how the libraries load, configure themselves and watch memory.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_CPPFLAGS += $(TEST_CPPFLAGS)
LDADD = $(TEST_UCP_LIBS) $(UCX_LIBS)

check_PROGRAMS =
TESTS =

include $(srcdir)/hooks.am

# cmocka tests of the libraries' internals. Each library adds its programs in a file of its own.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_CPPFLAGS += $(TEST_CPPFLAGS) $(CMOCKA_CFLAGS)

check_PROGRAMS =
TESTS =

include $(srcdir)/ucs.am
include $(srcdir)/ucm.am
include $(srcdir)/uct.am

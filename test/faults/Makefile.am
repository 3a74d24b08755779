# Black-box tests of faults that need a stage: namespaces, limits, strangers and failing calls.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

SUITE_LIBS = $(top_builddir)/test/api/libsuite.la

AM_CPPFLAGS += $(TEST_CPPFLAGS) -I$(top_srcdir)/test/api
LDADD = libstage.la $(SUITE_LIBS) $(TEST_UCP_LIBS) $(UCX_LIBS)
AM_TESTS_ENVIRONMENT += export REFERENCE_UCX='$(REFERENCE_UCX)';

check_LTLIBRARIES = libstage.la libfailing.la
libstage_la_SOURCES = stage.c stage.h
libstage_la_LDFLAGS =

# -rpath makes it a shared library, which comes before the C library.
libfailing_la_SOURCES = failing.c failing.h
libfailing_la_LDFLAGS = -avoid-version -rpath $(abs_builddir)
libfailing_la_LIBADD = -ldl

programs = test_network test_strangers test_containers test_shortage
check_PROGRAMS = $(programs) test_fabric foreign_peer
TESTS = $(programs)
if HAVE_FABRIC
TESTS += test_fabric.verbs test_fabric.cxi
if HAVE_CUDA
TESTS += test_fabric.sim.efa
endif
endif
test_shortage_LDADD = libfailing.la $(LDADD)
foreign_peer_SOURCES = foreign_peer.c foreign_peer.h

$(SUITE_LIBS): $(top_srcdir)/test/api/s*.[ch] $(top_srcdir)/test/api/transfer.c
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) -C $(@D) $(@F)

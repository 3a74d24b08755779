# Tests of the tests: they must fail on a library that is broken.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_TESTS_ENVIRONMENT += export MAKE='$(MAKE)' CC='$(CC)';

TESTS = sabotage.py test_do_nothing.sh
EXTRA_DIST = $(TESTS) sabotages.ini

.PHONY: sabotage
sabotage:
	@$(AM_TESTS_ENVIRONMENT) CPPFLAGS='$(CPPFLAGS)' \
	    $(srcdir)/sabotage.py '$(abs_top_builddir)' $(FAULTS)

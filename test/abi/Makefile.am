# Compares Skiff's binary interface with UCX's, and checks what the libraries export and need.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

TESTS = test_headers.sh test_linkage.sh test_exports.py test_same_as_ucx.py
EXTRA_DIST = $(TESTS) interface.py

AM_TESTS_ENVIRONMENT += export CC='$(CC)' REFERENCE_UCX='$(REFERENCE_UCX)' \
                               INSTALLED_HEADERS='$(abs_builddir)/installed/include' \
                               PYTHONDONTWRITEBYTECODE=1;

# The headers under test are whichever `make install` installs.
check_DATA = installed
.PHONY: installed
installed:
	$(AM_V_GEN)rm -rf $@ && for library in ucm ucs uct ucp; do \
	    $(MAKE) $(AM_MAKEFLAGS) -C $(top_builddir)/src/$$library install-data \
	        DESTDIR='$(abs_builddir)/$@' includedir=/include >/dev/null || exit; \
	done

clean-local:
	rm -rf installed

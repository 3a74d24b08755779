ACLOCAL_AMFLAGS = -I m4

# --with-ucx leaves out the library and the tests that look inside it.
if !EXTERNAL_UCX
library_dirs = src/ucm src/ucs src/uct src/ucp contrib/consumers
tool_dirs = src/tools
internal_test_dirs = test/fabric test/unit test/model test/fuzz test/abi test/tools \
                     test/apps/profiling test/apps/iodemo
sabotage_dirs = test/sabotage
endif

# Programs that have no probes, and so need the headers of UCX 1.22.
if HAVE_EVERY_FEATURE
current_dirs = bench/more examples test/python
endif

SUBDIRS = $(library_dirs) src/tools/measure $(tool_dirs) test/common test/sim bench \
          $(current_dirs) $(internal_test_dirs) test/apps test/api test/faults \
          $(sabotage_dirs) test/build test/clients

EXTRA_DIST = autogen.sh CHANGELOG.md LICENSE README.md docs examples/consumer examples/pytorch \
             contrib/quickstart contrib/configure-release contrib/configure-release-mt \
             contrib/matrix contrib/package contrib/debian contrib/skiff.spec
DISTCLEANFILES = cuda-toolkit
CLEANFILES = junit.xml conformance.md

# A failure in one folder must not hide the results of the next, nor the report.
GNUMAKEFLAGS = $(if $(filter check,$(MAKECMDGOALS)),-k)
report = python3 $(srcdir)/test/common/report.py '$(or $(SKIFF_TEST_SUBJECT),$(TEST_SUBJECT))'

.PHONY: forget-results sabotage
check-recursive: forget-results
forget-results:
	@find $(SUBDIRS) -name '*.trs' -delete && rm -f junit.xml conformance.md
check-local:
	@$(report) $(SUBDIRS)

if !EXTERNAL_UCX
# The tests of the public interface on the installed libraries, then a user of the installed headers.
installed = $(DESTDIR)$(libdir)
installcheck-local:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS=
	export LD_LIBRARY_PATH='$(installed)' SKIFF_TEST_LIBDIRS='$(installed)'; status=0; \
	for folder in test/apps test/api; do \
	    $(MAKE) $(AM_MAKEFLAGS) -C $$folder check || status=1; \
	done; \
	$(report) test/apps test/api; exit $$status
	$(CC) $(CFLAGS) -I'$(DESTDIR)$(includedir)' $(srcdir)/examples/consumer/hello.c -o hello \
	    $(LDFLAGS) -L'$(installed)' -lucp -luct -lucs -lucm
	UCX_NET_DEVICES=lo LD_LIBRARY_PATH='$(installed)' ./hello && rm hello

sabotage:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS= >/dev/null
	$(MAKE) $(AM_MAKEFLAGS) -C test/sabotage $@
endif

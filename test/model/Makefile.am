# Random operations checked against a model. docs/test-cases.md says how to run them for longer.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_CPPFLAGS += $(TEST_CPPFLAGS) $(UTHASH_CFLAGS)
LDADD = $(TEST_UCP_LIBS) $(UCX_LIBS)

check_PROGRAMS = test_model
test_model_SOURCES = active.c leaks.c model.h operation.c rank.c rma.c script.c streams.c tags.c \
                     test_model.c
TESTS = test_model

if HAVE_CUDA
TESTS += test_model.sim
endif

if HAVE_FABRIC
TESTS += test_model.efa
endif

spin_tests = test_spin.sh
TESTS += $(spin_tests)
EXTRA_DIST = test_spin.sh ring.pml sleep.pml

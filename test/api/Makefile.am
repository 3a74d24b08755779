# Black-box tests of the public UCP interface. docs/test-cases.md says how to read them.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_CPPFLAGS += $(TEST_CPPFLAGS)
LDADD = libsuite.la $(TEST_UCP_LIBS) $(UCX_LIBS)

check_LTLIBRARIES = libsuite.la
libsuite_la_SOURCES = suite.c suite.h steps.c steps.h transfer.c
libsuite_la_LDFLAGS =

check_PROGRAMS = test_bytes test_tag test_request test_am test_stream test_memory test_rma \
                 test_endpoint test_listener test_wakeup test_threads test_context test_faults \
                 test_invalid test_uct
TESTS = $(check_PROGRAMS)

if HAVE_CUDA
check_PROGRAMS += test_gpu test_gpu_paths test_gpu_life
gpu_sources = gpu_steps.c gpu_steps.h kernels.c kernels.h
test_gpu_SOURCES = test_gpu.c $(gpu_sources)
test_gpu_paths_SOURCES = test_gpu_paths.c $(gpu_sources)
test_gpu_life_SOURCES = test_gpu_life.c $(gpu_sources)
TESTS += test_gpu.sim test_gpu_paths.sim test_gpu_life.sim
endif

# Each provider takes a share. contrib/matrix runs them all on each.
if HAVE_FABRIC
TESTS += test_bytes.efa test_tag.efa test_request.fabric test_am.cxi test_stream.verbs \
         test_memory.cxi test_rma.verbs test_endpoint.cxi test_listener.fabric test_wakeup.verbs \
         test_threads.cxi test_context.fabric test_faults.verbs test_invalid.efa
if HAVE_CUDA
TESTS += test_gpu.sim.verbs test_gpu_life.sim.fabric test_gpu.fabric
endif
endif

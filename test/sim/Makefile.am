# A simulated CUDA driver for machines without a GPU, built as .libs/libcuda.so.1.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

if HAVE_CUDA
check_LTLIBRARIES = libcuda.la libnvidia-ml.la

# libtool builds a shared library only if it has an -rpath. These are never installed.
driver_ldflags = -rpath /nowhere -version-info 1:0:0 -no-undefined -Wl,-z,nodelete

libcuda_la_SOURCES = sim.h context.c copy.c heap.c memory.c module.c names.c stream.c \
                     unsupported.c vmm.c
libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
libcuda_la_LDFLAGS = $(driver_ldflags)
libcuda_la_LIBADD = -ldl

libnvidia_ml_la_SOURCES = nvml.c
libnvidia_ml_la_LDFLAGS = $(driver_ldflags)

check_PROGRAMS = test_driver
test_driver_CPPFLAGS = $(AM_CPPFLAGS) $(TEST_CPPFLAGS)
test_driver_LDADD = $(TEST_LIBS)

TESTS = test_driver test_driver.sim
endif

# A simulated CUDA driver for machines without a GPU, built as .libs/libcuda.so.1.

include $(top_srcdir)/test/program.am

if HAVE_CUDA
check_LTLIBRARIES = libcuda.la
libcuda_la_SOURCES = sim.h context.c copy.c heap.c memory.c module.c names.c stream.c \
                     unsupported.c vmm.c
libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
# libtool builds a shared library only if it has an -rpath. This one is never installed.
libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1:0:0 -no-undefined -Wl,-z,nodelete
libcuda_la_LIBADD = -ldl
endif

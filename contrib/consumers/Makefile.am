# The files with which pkg-config and CMake find Skiff, under UCX's names, and the demo.

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ucx.pc ucx-uct.pc ucx-ucs.pc

cmakedir = $(libdir)/cmake/ucx
cmake_DATA = ucx-config.cmake ucx-config-version.cmake

# Only make knows the folders in full.
ucx-config.cmake: ucx-config.cmake.in Makefile
	$(AM_V_GEN)path=$$(realpath -ms --relative-to='$(libdir)' '$(includedir)') && \
	    $(SED) "s|[@]libdir_to_includedir@|$$path|" $< >$@

EXTRA_DIST = ucx-config.cmake.in
CLEANFILES = ucx-config.cmake

# The demo that examples/ builds runs from the build tree. This copy is linked to be installed, and
# to need no CUDA toolkit where it runs.
vpath %.c $(top_srcdir)/examples
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -include config.h $(CUDA_CPPFLAGS)
bin_PROGRAMS = skiff_demo
nodist_skiff_demo_SOURCES = skiff_demo.c demo_data.c
libraries = $(foreach name,ucp uct ucs ucm,$(top_builddir)/src/$(name)/lib$(name).la)
skiff_demo_LDADD = $(libraries) $(or $(CUDART_STATIC_LIBS),$(CUDART_LIBS))
skiff_demo_DEPENDENCIES = $(libraries)

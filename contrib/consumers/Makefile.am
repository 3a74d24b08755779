# The files with which pkg-config and CMake find Skiff, under UCX's names.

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

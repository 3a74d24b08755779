# PKG_CONFIG_PATH=/opt/skiff/lib/pkgconfig make && ./hello

PKG_CONFIG ?= pkg-config
UCX_CFLAGS := $(shell $(PKG_CONFIG) --cflags ucx)
UCX_LIBDIR := $(shell $(PKG_CONFIG) --variable=libdir ucx)

# Without the run path, the loader would take the system's UCX.
hello: hello.c
	$(CC) $(UCX_CFLAGS) $(CFLAGS) $< -o $@ $(LDFLAGS) -Wl,-rpath,$(UCX_LIBDIR) \
	    $(shell $(PKG_CONFIG) --libs ucx)

# Needs a Skiff that was configured with --enable-static. The system's libraries stay shared.
hello-static: hello.c
	$(CC) $(UCX_CFLAGS) $(CFLAGS) $< -o $@ $(LDFLAGS) \
	    $(patsubst -luc%,$(UCX_LIBDIR)/libuc%.a,$(shell $(PKG_CONFIG) --static --libs ucx))

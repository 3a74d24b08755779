include $(top_srcdir)/src/library.am
include $(top_srcdir)/m4/cuda.am

AM_CPPFLAGS += $(SODIUM_CFLAGS) $(CUDA_CPPFLAGS) $(FABRIC_CFLAGS)

lib_LTLIBRARIES = libuct.la
libuct_la_LIBADD = ../ucs/libucs.la ../ucm/libucm.la $(SODIUM_LIBS) -ldl
libuct_la_LDFLAGS = $(LIBRARY_LDFLAGS)
EXTRA_libuct_la_DEPENDENCIES = exports.map
libuct_la_SOURCES = \
    link/link.h link/ring.h link/shared_copy.c link/shm.c link/shm.h link/tcp.c lock.c lock.h \
    memory/copier.c memory/copier.h memory/imports.c memory/memory.c memory/memory.h \
    memory/staging.c polling.c port.c port.h service.c service.h settings.c settings.h standin.c \
    system.c system.h wireup/address.c wireup/address.h wireup/answer.c wireup/dial.c \
    wireup/handshake.c wireup/handshake.h wireup/linger.c wireup/listen.c wireup/routes.c \
    wireup/wireup.h cuda/kind.h fabric/fabric.h
libuct_la_SOURCES += public/adapter.h public/domain.c public/ep.c public/iface.c public/progress.c

uctincludedir = $(includedir)/uct
nobase_uctinclude_HEADERS = api/tl.h api/uct.h api/uct_def.h api/version.h

if HAVE_FABRIC
libuct_la_SOURCES += fabric/channel.c fabric/copies.c fabric/endpoint.c fabric/loans.c \
                     fabric/packets.c fabric/parts.h fabric/provider.c
else
libuct_la_SOURCES += fabric/absent.c
endif

if HAVE_CUDA
libuct_la_SOURCES += cuda/batch.h cuda/driver.c cuda/driver.h cuda/kind.c cuda/stream.c
endif

EXTRA_DIST += cuda/batch.cu
if HAVE_NVCC
cuda/stream.lo: cuda/batch.fatbin
endif

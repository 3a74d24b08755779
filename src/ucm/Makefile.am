include $(top_srcdir)/src/library.am

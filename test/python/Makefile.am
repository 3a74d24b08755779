# Moves Python's buffers, PyTorch's tensors and CuPy's arrays through the examples' ctypes binding.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

TESTS = test_host.py test_torch.py test_torch_expandable.py test_cupy.py
EXTRA_DIST = $(TESTS) transfers.py tensors.py

AM_TESTS_ENVIRONMENT += export PYTHONPATH='$(abs_top_srcdir)/examples'$${PYTHONPATH:+:$$PYTHONPATH} \
                               PYTHONDONTWRITEBYTECODE=1;

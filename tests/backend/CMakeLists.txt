sluice_test(backend THREADED GPU SOURCES operations_test.cc packed_test.cc matmul_test.cc
  LIBRARIES sluice_cuda)

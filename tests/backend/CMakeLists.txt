sluice_test(backend THREADED GPU SOURCES operations_test.cc packed_test.cc products_test.cc
  LIBRARIES sluice_cuda)

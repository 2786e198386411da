sluice_test(backend THREADED SOURCES operations_test.cc packed_test.cc products_test.cc
  LIBRARIES sluice_backend)

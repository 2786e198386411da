sluice_test(backend SOURCES operations_test.cc products_test.cc LIBRARIES sluice_backend)

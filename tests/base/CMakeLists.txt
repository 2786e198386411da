sluice_test(base THREADED SOURCES base_test.cc LIBRARIES sluice_base)

sluice_test(store THREADED SOURCES store_test.cc LIBRARIES sluice_store)

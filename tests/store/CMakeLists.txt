sluice_test(store SOURCES store_test.cc LIBRARIES sluice_store)

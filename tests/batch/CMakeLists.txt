sluice_test(batch SOURCES outlook_test.cc LIBRARIES sluice_batch)

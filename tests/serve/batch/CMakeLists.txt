sluice_test(batch SOURCES progress_estimate_test.cc LIBRARIES sluice_batch)

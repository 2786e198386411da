sluice_test(rig SOURCES cache_hits_test.cc rig_test.cc LIBRARIES sluice_rig)

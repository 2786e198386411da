sluice_test(engine THREADED SOURCES sampler_test.cc session_test.cc LIBRARIES sluice_engine)

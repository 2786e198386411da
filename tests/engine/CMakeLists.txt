sluice_test(engine SOURCES sampler_test.cc session_test.cc LIBRARIES sluice_engine)

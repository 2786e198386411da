sluice_test(io SOURCES io_test.cc LIBRARIES sluice_io)

sluice_test(os SOURCES os_test.cc LIBRARIES sluice_os)

sluice_test(drives SOURCES layout_test.cc reader_test.cc scheduler_test.cc LIBRARIES sluice_drives)

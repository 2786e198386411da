sluice_test(doctor SOURCES self_test_test.cc LIBRARIES sluice_doctor)

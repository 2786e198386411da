# End-to-end tests of the real binary. Only that of schemas needs more than Python's standard library.
sluice_python_tests(cli NAMES batch chat drives errors plan requests run schemas setup tools)

sluice_python_tests(structure NAMES rules)
set_property(TEST structure.rules APPEND PROPERTY ENVIRONMENT SLUICE_LIBRARY=$<TARGET_FILE:sluice_library>)

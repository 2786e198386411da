# The trained demo model, and the other families against transformers.
set(names chat_formats demo folders published random stand_ins)
if(NOT SLUICE_SANITIZE)
  list(APPEND names public)
endif()
sluice_python_tests(families NAMES ${names})
sluice_python_tests(families CLIENTS NAMES templates)
sluice_test(families SOURCES library_test.cc LIBRARIES sluice::sluice)

# The trained demo model, and the other families against transformers.
set(names demo random)
if(NOT SLUICE_SANITIZE)
  list(APPEND names public)
endif()
sluice_python_tests(families NAMES ${names})

# The one interface that is installed. Everything else in it is hidden, and free to change.
add_library(sluice_library SHARED runner.cc)
target_link_libraries(sluice_library PRIVATE sluice_generation sluice_hub)
target_include_directories(sluice_library PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(sluice_library PUBLIC cxx_std_20)
set_target_properties(sluice_library PROPERTIES
  OUTPUT_NAME sluice EXPORT_NAME sluice VERSION ${PROJECT_VERSION}
  # Its structs may grow, which a program survives only if it is compiled again.
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(sluice::sluice ALIAS sluice_library)

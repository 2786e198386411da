find_package(CLI11 REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)

add_executable(sluice
  answer_printer.cc bench.cc chat.cc console.cc dumps.cc input.cc interrupt.cc line_editor.cc
  main.cc place.cc prompt.cc report.cc run.cc synth.cc tokenize.cc verify.cc)
target_link_libraries(sluice PRIVATE
  sluice_rig sluice_synth sluice_text sluice_upkeep CLI11::CLI11
  nlohmann_json::nlohmann_json PkgConfig::EDIT)
set_source_files_properties(main.cc PROPERTIES
  COMPILE_DEFINITIONS SLUICE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0) # CLI11 is slow to compile, and runs once.
set_target_properties(sluice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

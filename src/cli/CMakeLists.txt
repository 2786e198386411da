find_package(CLI11 REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)

sluice_library(commands COLD
  SOURCES answer_printer.cc batch.cc bench.cc bench_sharing.cc chat.cc compare.cc console.cc dumps.cc input.cc
          interrupt.cc line_editor.cc place.cc plan.cc prompt.cc report.cc run.cc serve.cc synth.cc
          tokenize.cc verify.cc
  PUBLIC sluice_batch sluice_plan sluice_server
  PRIVATE sluice_compare sluice_synth sluice_upkeep PkgConfig::EDIT)

# Only these know CLI11, which is slow to compile, and runs once.
add_executable(sluice flag_values.cc main.cc plan_flags.cc serve_flags.cc shared_flags.cc)
target_link_libraries(sluice PRIVATE sluice_commands CLI11::CLI11)
target_compile_definitions(sluice PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
sluice_unoptimised(sluice plain)
set_target_properties(sluice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

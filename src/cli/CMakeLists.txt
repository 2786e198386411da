find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)

sluice_library(commands COLD
  SOURCES answer_printer.cc batch.cc bench.cc bench_sharing.cc chat.cc clean.cc compare.cc
          config_file.cc console.cc doctor.cc dumps.cc input.cc input_budget.cc interrupt.cc
          line_editor.cc overwrite.cc place.cc plan.cc prompt.cc pull.cc ranks.cc report.cc run.cc
          serve.cc synth.cc tokenize.cc verify.cc
  PUBLIC sluice_batch sluice_hub sluice_plan sluice_server
  PRIVATE sluice_cluster sluice_compare sluice_doctor sluice_mpi sluice_synth sluice_upkeep
          PkgConfig::EDIT tomlplusplus::tomlplusplus)
target_compile_definitions(sluice_commands PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")

# Only these know CLI11, which is slow to compile, and runs once.
add_executable(sluice completion.cc config_flags.cc flag_values.cc main.cc plan_flags.cc serve_flags.cc
               setup_flags.cc shared_flags.cc subcommands.cc)
target_link_libraries(sluice PRIVATE sluice_commands CLI11::CLI11)
sluice_unoptimised(sluice plain)
set_target_properties(sluice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

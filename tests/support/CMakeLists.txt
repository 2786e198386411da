add_library(sluice_test_support STATIC files.cc)
target_include_directories(sluice_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(sluice_test_support PRIVATE SLUICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(sluice_test_support PUBLIC sluice_base GTest::gmock)
sluice_unoptimised(sluice_test_support test)

add_library(sluice_simulated_gpu STATIC simulated_gpu.cc unified_gpu.cc)
target_link_libraries(sluice_simulated_gpu PUBLIC sluice_backend sluice_test_support)
sluice_unoptimised(sluice_simulated_gpu test)

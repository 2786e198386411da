add_library(sluice_test_support STATIC files.cc)
target_include_directories(sluice_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(sluice_test_support PRIVATE SLUICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(sluice_test_support PUBLIC sluice_base GTest::gmock)

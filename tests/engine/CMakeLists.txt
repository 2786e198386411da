add_library(sluice_crowd STATIC crowd.cc)
target_link_libraries(sluice_crowd PUBLIC sluice_engine sluice_test_support)
sluice_unoptimised(sluice_crowd test)

sluice_test(engine THREADED
  SOURCES cache_marks_test.cc fairness_test.cc modes_ignored.cc prefix_cache_test.cc
          prefix_choice_test.cc prefix_io_test.cc sampler_test.cc scheduler_test.cc
          session_test.cc speculative_test.cc
  LIBRARIES sluice_crowd sluice_generation)

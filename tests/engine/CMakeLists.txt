add_library(sluice_crowd STATIC crowd.cc)
target_link_libraries(sluice_crowd PUBLIC sluice_engine sluice_test_support)
sluice_unoptimised(sluice_crowd test)

sluice_test(engine THREADED
  SOURCES drafts_test.cc modes_ignored.cc prefixes_test.cc sampler_test.cc scheduler_test.cc
          session_test.cc
  LIBRARIES sluice_crowd)

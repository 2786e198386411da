sluice_test(cluster THREADED SOURCES cluster_test.cc LIBRARIES sluice_cluster sluice_crowd)

get_target_property(linked sluice_mpi LINK_LIBRARIES)
if(MPI::MPI_CXX IN_LIST linked)
  sluice_python_tests(cluster NAMES failures mpirun)
  set_property(TEST cluster.failures cluster.mpirun APPEND PROPERTY ENVIRONMENT
               PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/tests/weights/hub)
endif()

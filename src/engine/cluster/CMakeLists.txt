sluice_library(cluster COLD SOURCES coordinator.cc division.cc hello.cc worker.cc
  PUBLIC sluice_engine PRIVATE sluice_hub)

# Only the program links this, so the installed library never needs MPI.
set(MPI_CXX_SKIP_MPICXX ON)
if(SLUICE_MPI STREQUAL "AUTO")
  find_package(MPI QUIET COMPONENTS CXX)
elseif(SLUICE_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()
if(MPI_CXX_FOUND)
  sluice_library(mpi COLD SOURCES launch.cc mpi_link.cc PUBLIC sluice_os PRIVATE MPI::MPI_CXX)
else()
  sluice_library(mpi COLD SOURCES launch.cc no_mpi.cc PUBLIC sluice_os)
endif()

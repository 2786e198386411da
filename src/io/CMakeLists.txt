sluice_library(io
  SOURCES pages.cc posix_storage.cc storage.cc
  PUBLIC sluice_base)

sluice_library(io
  SOURCES linux_system.cc pages.cc posix_storage.cc storage.cc
  PUBLIC sluice_base)

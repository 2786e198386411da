sluice_library(base
  SOURCES error.cc thread_pool.cc units.cc
  PUBLIC fmt::fmt Threads::Threads)

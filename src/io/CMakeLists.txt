sluice_library(io
  SOURCES file_lock.cc line_log.cc linux_system.cc output_file.cc pages.cc posix_storage.cc posix_writing.cc
          simulated_drives.cc storage.cc
  PUBLIC sluice_base)

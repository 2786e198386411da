find_package(CURL REQUIRED)

sluice_library(hub COLD
  SOURCES cache.cc download.cc folder_set.cc http_get.cc hub.cc hub_errors.cc manifest.cc
          on_demand.cc page_checksums.cc partial_file.cc partial_folder.cc pull.cc repository.cc
          token.cc wanted_ranges.cc spread.cc
  PUBLIC sluice_checkpoint sluice_drives sluice_integrity
  PRIVATE sluice_text CURL::libcurl)

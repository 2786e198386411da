# The yardstick for prompts. Nothing else needs OpenBLAS, so it is built only where that is found.
pkg_check_modules(OPENBLAS QUIET IMPORTED_TARGET openblas)
if(OPENBLAS_FOUND)
  add_executable(sgemm sgemm.cc)
  target_link_libraries(sgemm PRIVATE sluice_os PkgConfig::OPENBLAS)
endif()

foreach(name in_turns tower)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE sluice_engine)
endforeach()

# cuBLAS is only a yardstick, too.
if(TARGET CUDA::cublas)
  add_executable(gpu_matmul gpu_matmul.cc)
  target_link_libraries(gpu_matmul PRIVATE sluice_bench CUDA::cublas CUDA::cudart_static)
endif()

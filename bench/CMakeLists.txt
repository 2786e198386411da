foreach(name in_turns tower)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE sluice_engine)
endforeach()

# cuBLAS is only a yardstick.
if(TARGET CUDA::cublas)
  add_executable(gpu_matmul gpu_matmul.cc)
  target_link_libraries(gpu_matmul PRIVATE sluice_bench CUDA::cublas CUDA::cudart_static)
endif()

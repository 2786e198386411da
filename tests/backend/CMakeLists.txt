sluice_test(backend THREADED GPU SOURCES operations_test.cc packed_test.cc matmul_test.cc
  mixing_test.cc sparse_attention_test.cc
  LIBRARIES sluice_backend_registry)
sluice_vulkan_test(operations backend *-Packed.Keeps*:Packed.*TakeUnder*:Packed.TheBytes*)

if(TARGET sluice_vulkan_internals)
  add_subdirectory(vulkan)
endif()

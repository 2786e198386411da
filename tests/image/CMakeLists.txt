sluice_fuzzer(image image_fuzzer.cc sluice_image)

add_executable(print_patches print_patches.cc)
target_link_libraries(print_patches PRIVATE sluice_image)
sluice_unoptimised(print_patches plain)

sluice_python_tests(image NAMES commands pillow)
set_property(TEST image.pillow APPEND PROPERTY ENVIRONMENT PRINT_PATCHES=$<TARGET_FILE:print_patches>)

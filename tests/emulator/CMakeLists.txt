# A stand-in for NVIDIA's driver that runs the kernels' own source on the CPU, lane by lane.
if(NOT KEEL_WITH_CUDA)
  return()
endif()
add_library(emulator SHARED driver.c cuda.c faults.c lanes.c ${KEEL_KERNEL_SOURCES})
target_include_directories(emulator PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_compile_options(emulator PRIVATE -fno-strict-aliasing -g1)
target_link_libraries(emulator PRIVATE m)
set_target_properties(emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET hidden)
if(KEEL_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Lanes switch stacks behind the sanitizer's back; it still checks device and shared memory.
  target_compile_options(emulator PRIVATE -O1 --param=asan-stack=0)
endif()
add_dependencies(test_gpu emulator)
target_compile_definitions(test_gpu PRIVATE EMULATOR_PATH="$<TARGET_FILE:emulator>")

if(KEEL_WITH_HIP)
  include(amd_lanes.cmake)
  include(rocm.cmake)
endif()

get_target_property(built_with keel_core COMPILE_DEFINITIONS)
if(KEEL_WITH_VULKAN IN_LIST built_with)
  add_library(broken_vulkan SHARED vulkan_loader.c faults.c)
  target_include_directories(broken_vulkan PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(broken_vulkan PROPERTIES OUTPUT_NAME vulkan SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY broken_vulkan)
endif()

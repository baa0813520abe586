# A stand-in for a ROCm installation, in rocm/lib. As in AMD's packages, the runtime looks for its
# parts beside itself only after LD_LIBRARY_PATH.
function(rocm_library target name version)
  amd_emulator_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY rocm/lib
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  target_link_options(${target} PRIVATE LINKER:--enable-new-dtags)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

rocm_library(emulated_hsa hsa-runtime64 1 rocm_part.c)
rocm_library(emulated_comgr amd_comgr 2 rocm_part.c)
rocm_library(emulated_hip amdhip64 7 driver.c hip.c faults.c lanes.c)
target_compile_definitions(emulated_hip PRIVATE EMULATES_HIP)
target_link_libraries(emulated_hip PRIVATE amd_lanes emulated_hsa)
add_dependencies(emulated_hip emulated_comgr)

add_dependencies(test_hip emulated_hip)
target_compile_definitions(test_hip PRIVATE EMULATED_ROCM="${CMAKE_CURRENT_BINARY_DIR}/rocm")

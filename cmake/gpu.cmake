# The GPU kernels: plain C, compiled by clang to PTX and to AMD code objects, and embedded.
include(cmake/embed.cmake)

option(KEEL_GPU "Build the GPU back end if there is a compiler for it" ON)

file(GLOB KEEL_KERNEL_SOURCES CONFIGURE_DEPENDS src/backend/gpu/kernels/*.c)
file(GLOB kernel_headers CONFIGURE_DEPENDS src/backend/gpu/kernels/*.h src/backend/gpu/codec/*.h)
list(APPEND kernel_headers ${PROJECT_SOURCE_DIR}/src/backend/step.h
                           ${PROJECT_SOURCE_DIR}/src/backend/leaders.h
                           ${PROJECT_SOURCE_DIR}/src/backend/cache_code.h
                           ${PROJECT_SOURCE_DIR}/src/format/blocks.h
                           ${PROJECT_SOURCE_DIR}/src/format/grids.h ${KEEL_GRID_POINTS})
set(kernel_flags -std=c11 -O3 -ffreestanding -nogpulib -fno-strict-aliasing -ffp-contract=fast
                 -I${PROJECT_SOURCE_DIR}/src -isystem ${KEEL_GENERATED} ${KEEL_WARNINGS})
set(kernel_dir ${PROJECT_BINARY_DIR}/kernels)
file(MAKE_DIRECTORY ${kernel_dir})

if(NOT KEEL_GPU)
  message(STATUS "Left out: the GPU back end (KEEL_GPU is off)")
  return()
endif()

function(is_recent_clang result program)
  execute_process(COMMAND ${program} -dumpversion OUTPUT_VARIABLE version ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT version VERSION_GREATER_EQUAL 18)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(KEEL_CLANG NAMES clang-22 clang-23 clang-21 clang-20 clang-19 clang-18 clang
             VALIDATOR is_recent_clang)
if(NOT KEEL_CLANG)
  message(NOTICE "Left out: the GPU back end, which needs clang 18 or later (`make setup`)")
  return()
endif()

set(kernel_compiler ${CMAKE_C_COMPILER_LAUNCHER} ${KEEL_CLANG})

file(GLOB host_sources CONFIGURE_DEPENDS src/backend/gpu/*.c)
target_sources(keel_core PRIVATE ${host_sources})
target_compile_definitions(keel_core PUBLIC KEEL_WITH_CUDA)
set(KEEL_WITH_CUDA ON)

foreach(source ${KEEL_KERNEL_SOURCES})
  get_filename_component(name ${source} NAME_WE)
  set(ptx ${kernel_dir}/${name}.ptx)
  add_custom_command(
    OUTPUT ${ptx}
    COMMAND ${kernel_compiler} --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx78
            ${kernel_flags} -S ${source} -o ${ptx}.raw
    COMMAND ${CMAKE_COMMAND} -DIN=${ptx}.raw -DOUT=${ptx}
            -P ${PROJECT_SOURCE_DIR}/cmake/ptx_bounds.cmake
    DEPENDS ${source} ${kernel_headers} cmake/ptx_bounds.cmake
    COMMENT "Compiling ${name}.c to PTX")
  keel_embed(keel_core ptx_${name} ${ptx})
endforeach()

include(cmake/amd.cmake)

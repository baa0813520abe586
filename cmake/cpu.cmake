# The CPU back end. The files under kernel/ are compiled once for each instruction set, and only
# they may use it: the rest of the program runs on any processor of its family.
set(cpu_dir ${PROJECT_SOURCE_DIR}/src/backend/cpu)
file(GLOB cpu_sources CONFIGURE_DEPENDS ${cpu_dir}/*.c)
file(GLOB cpu_kernel_sources CONFIGURE_DEPENDS ${cpu_dir}/kernel/*.c)
target_sources(keel_core PRIVATE ${cpu_sources})

# The kernels take their shape from inlining and unrolling, so they are optimised in every build.
# Tracking variables through that for a debugger takes longer than compiling, so they get only line
# numbers. No vector crosses a file's border, so how one would be passed does not matter.
set(cpu_kernel_options -g1 -ffp-contract=fast -fno-math-errno -Wno-psabi)
if(KEEL_SANITIZE)
  list(APPEND cpu_kernel_options -O1 -DCOMPACT_KERNELS)
else()
  list(APPEND cpu_kernel_options -O3)
endif()
# The kernels start no thread and take no lock, and ThreadSanitizer makes them too slow for a stress
# test. It still sees the pool, and the code that deals out their work.
if(KEEL_SANITIZE STREQUAL thread)
  list(APPEND cpu_kernel_options -fno-sanitize=thread)
endif()

function(keel_kernel_set name)
  set(target keel_cpu_${name})
  add_library(${target} OBJECT ${cpu_kernel_sources})
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:keel_core,INCLUDE_DIRECTORIES>)
  target_compile_definitions(${target} PRIVATE ISA_HEADER="backend/cpu/isa/${name}.h")
  target_compile_options(${target} PRIVATE ${cpu_kernel_options} ${ARGN})
  target_sources(keel_core PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

keel_kernel_set(portable)

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" KEEL_X86_64)
if(KEEL_X86_64)
  set(avx2_flags -mavx2 -mfma -mf16c)
  keel_kernel_set(avx2 ${avx2_flags})
  keel_kernel_set(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()

check_symbol_exists(__aarch64__ "" KEEL_AARCH64)
if(KEEL_AARCH64)
  keel_kernel_set(neon -march=armv8.2-a+dotprod)
endif()

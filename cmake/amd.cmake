# The GPU kernels as AMD code objects: one for each target, with all the kernels in it.
#
# Compiling is slow, so targets that run the same machine code share one compilation. Only its
# assembly is repeated for each, which stamps the target's name on the object.

set(KEEL_AMD_CHIPS all CACHE STRING "The AMD targets to build for, such as gfx1101, or 'all'")

# What is compiled, and the targets that get its code. LLVM's generic targets use only what every
# chip of a family has, and work around the faults of each. RDNA 3.5 gains by code of its own.
set(amd_compiled gfx906 gfx10-3-generic gfx11-generic gfx1150 gfx12-generic)
set(amd_from_gfx906 gfx906)
set(amd_from_gfx10-3-generic gfx1030 gfx1035 gfx10-3-generic)
set(amd_from_gfx11-generic gfx1100 gfx1101 gfx1102 gfx1103 gfx11-generic)
set(amd_from_gfx1150 gfx1150 gfx1151)
set(amd_from_gfx12-generic gfx1200 gfx1201 gfx12-generic)

# Shuffles stay instructions of their own: the emulator that checks this code gets merged ones wrong.
set(amd_flags -fvisibility=hidden -mllvm -amdgpu-dpp-combine=false)
set(amd_clang ${kernel_compiler} --target=amdgcn-amd-amdhsa)

# ROCm knows version 5 from 5.2 on. Generic targets need version 6.
function(amd_object_version result target)
  if(target MATCHES "-generic$")
    set(${result} 6 PARENT_SCOPE)
  else()
    set(${result} 5 PARENT_SCOPE)
  endif()
endfunction()

function(amd_compile compiled)
  amd_object_version(version ${compiled})
  foreach(source ${KEEL_KERNEL_SOURCES})
    get_filename_component(name ${source} NAME_WE)
    set(assembly ${kernel_dir}/amd/${name}.for-${compiled}.s)
    add_custom_command(
      OUTPUT ${assembly}
      COMMAND ${amd_clang} -mcpu=${compiled} -mcode-object-version=${version} ${amd_flags}
              ${kernel_flags} -S ${source} -o ${assembly}
      DEPENDS ${source} ${kernel_headers}
      COMMENT "Compiling ${name}.c for ${compiled}")
  endforeach()
endfunction()

function(amd_assemble target compiled)
  amd_object_version(version ${target})
  set(objects)
  foreach(source ${KEEL_KERNEL_SOURCES})
    get_filename_component(name ${source} NAME_WE)
    set(assembly ${kernel_dir}/amd/${name}.for-${compiled}.s)
    set(stem ${kernel_dir}/amd/${name}.${target})
    add_custom_command(
      OUTPUT ${stem}.o
      COMMAND sed -e "s/amdhsa--${compiled}/amdhsa--${target}/"
              -e "s/amdhsa_code_object_version ./amdhsa_code_object_version ${version}/"
              ${assembly} > ${stem}.s
      COMMAND ${amd_clang} -mcpu=${target} -mcode-object-version=${version} -c ${stem}.s -o ${stem}.o
      COMMAND ${CMAKE_COMMAND} -E rm ${stem}.s
      DEPENDS ${assembly}
      COMMENT "Assembling ${name}.c for ${target}"
      VERBATIM)
    list(APPEND objects ${stem}.o)
  endforeach()
  add_custom_command(
    OUTPUT ${kernel_dir}/${target}.co
    COMMAND ${KEEL_LLD} -shared --no-undefined ${objects} -o ${kernel_dir}/${target}.co
    DEPENDS ${objects}
    COMMENT "Linking the kernels for ${target}")
endfunction()

set(unknown ${KEEL_AMD_CHIPS})
set(known)
foreach(compiled ${amd_compiled})
  list(APPEND known ${amd_from_${compiled}})
endforeach()
list(REMOVE_ITEM unknown all ${known})
if(unknown)
  list(JOIN known " " known)
  message(FATAL_ERROR "KEEL_AMD_CHIPS has ${unknown}; choose among: all ${known}")
endif()

# Older compilers refuse the work-group size attribute in C.
execute_process(COMMAND ${KEEL_CLANG} -dumpversion OUTPUT_VARIABLE clang_version
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_program(KEEL_LLD NAMES ld.lld-22 ld.lld-23 ld.lld)
set(KEEL_AMD_TARGETS ${KEEL_AMD_CHIPS})
if(KEEL_AMD_CHIPS AND (clang_version VERSION_LESS 22 OR NOT KEEL_LLD))
  message(NOTICE "Left out: the HIP back end, which needs clang 22 and lld (`make setup`)")
  set(KEEL_AMD_TARGETS)
elseif("all" IN_LIST KEEL_AMD_CHIPS)
  set(KEEL_AMD_TARGETS ${known})
endif()

file(MAKE_DIRECTORY ${kernel_dir}/amd)
set(rows "")
foreach(compiled ${amd_compiled})
  set(is_compiled OFF)
  foreach(target ${amd_from_${compiled}})
    if(NOT target IN_LIST KEEL_AMD_TARGETS)
      file(REMOVE ${kernel_dir}/${target}.co) # or the tests would check a stale one
      continue()
    endif()
    if(NOT is_compiled)
      amd_compile(${compiled})
      set(is_compiled ON)
    endif()
    amd_assemble(${target} ${compiled})
    string(MAKE_C_IDENTIFIER amd_code_${target} symbol)
    keel_embed(keel_core ${symbol} ${kernel_dir}/${target}.co)
    string(APPEND rows " X(${symbol}, \"${target}\")")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${KEEL_GENERATED}/amd_targets.h CONTENT "#define AMD_TARGETS(X)${rows}\n")

if(KEEL_AMD_TARGETS)
  target_compile_definitions(keel_core PUBLIC KEEL_WITH_HIP)
  set(KEEL_WITH_HIP ON)
endif()

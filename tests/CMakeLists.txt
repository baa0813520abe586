pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(FATAL_ERROR "The tests need cmocka; `make test` installs it.")
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
# cmocka 2 deprecates macros whose successors cmocka 1 does not have.
target_compile_definitions(test_support PUBLIC CMOCKA_DISABLE_DEPRECATION_WARNINGS)
target_link_libraries(test_support PUBLIC keel_core PkgConfig::CMOCKA)

# unit/test_*.c are cmocka programs. drivers/*.c are small programs that the Python tests steer.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c drivers/*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  # e2e/test_vulkan.py runs test_vulkan_ops, on the drivers that it chooses.
  if(name MATCHES "^test_" AND NOT name STREQUAL test_vulkan_ops)
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()

# Compiled here, wire.c is as in a build without Open MPI, and comes before the library's.
add_executable(logits_without_mpi drivers/logits.c ${PROJECT_SOURCE_DIR}/src/ranks/wire.c)
target_link_libraries(logits_without_mpi PRIVATE keel_core)

add_subdirectory(emulator)
add_subdirectory(faults)
add_subdirectory(fuzz)

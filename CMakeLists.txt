cmake_minimum_required(VERSION 3.25)
project(keel VERSION 0.1.0 LANGUAGES C)

option(KEEL_WERROR "Treat compiler warnings as errors" OFF)
option(KEEL_TESTS "Build the tests" OFF)
set(KEEL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  # Assertions stay on: they guard our own bugs, and none sits in a hot loop.
  add_compile_options(-O2 -g)
endif()

set(KEEL_WARNINGS -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wformat=2 -Wundef)
if(KEEL_WERROR)
  list(APPEND KEEL_WARNINGS -Werror)
endif()
add_compile_options(${KEEL_WARNINGS} -Wmissing-prototypes)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Messages and names are cut to their buffers on purpose.
  add_compile_options(-Wno-format-truncation)
endif()
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(KEEL_SANITIZE)
  add_compile_options(-fsanitize=${KEEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KEEL_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(LIBS IMPORTED_TARGET
    jansson libpcre2-8 libutf8proc libmicrohttpd libcurl libedit zlib nettle)
endif()
if(NOT LIBS_FOUND)
  message(FATAL_ERROR "pkg-config or a library named above is missing; `make setup` installs it.")
endif()

include(cmake/grids.cmake)

# Everything but main(), so that tests link to the very code that ships.
file(GLOB sources CONFIGURE_DEPENDS src/*/*.c src/chat/*/*.c src/text/*/*.c src/server/*/*.c
  src/backend/reference/*.c src/backend/check/*.c)
list(FILTER sources EXCLUDE REGEX "src/cli/main\\.c$")
add_library(keel_core STATIC ${sources})
target_include_directories(keel_core PUBLIC src)
target_link_libraries(keel_core PUBLIC PkgConfig::LIBS Threads::Threads m ${CMAKE_DL_LIBS})

include(cmake/embed.cmake)
include(cmake/page.cmake)
include(cmake/cpu.cmake)
include(cmake/gpu.cmake)
include(cmake/vulkan.cmake)
include(cmake/mpi.cmake)
include(cmake/program.cmake)
include(cmake/install.cmake)

if(KEEL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

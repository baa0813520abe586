# The keel program, and the links under which it stands in for llama.cpp's tools.

set(KEEL_COMMIT unknown)
set(KEEL_BUILD_NUMBER 0)
find_package(Git QUIET)
if(GIT_FOUND AND EXISTS ${PROJECT_SOURCE_DIR}/.git)
  # Leaves `variable` alone if git fails.
  function(keel_ask_git variable)
    execute_process(COMMAND ${GIT_EXECUTABLE} ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
      OUTPUT_VARIABLE answer RESULT_VARIABLE failed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(NOT failed)
      set(${variable} "${answer}" PARENT_SCOPE)
    endif()
  endfunction()
  keel_ask_git(KEEL_COMMIT rev-parse --short HEAD)
  keel_ask_git(KEEL_BUILD_NUMBER rev-list --count HEAD)
  # The log grows whenever HEAD moves, so a benchmark never names a stale commit.
  keel_ask_git(git_dir rev-parse --absolute-git-dir)
  if(EXISTS "${git_dir}/logs/HEAD")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${git_dir}/logs/HEAD")
  endif()
endif()

# Outside keel_core, so that a new commit relinks the program and not every test.
file(CONFIGURE OUTPUT build_info.c @ONLY CONTENT [[
#include "cli/command.h"

const build_info keel_build = {"@PROJECT_VERSION@", "@KEEL_COMMIT@", @KEEL_BUILD_NUMBER@};
]])

add_executable(keel src/cli/main.c ${CMAKE_CURRENT_BINARY_DIR}/build_info.c)
target_link_libraries(keel PRIVATE keel_core)

set(KEEL_LINKS llama-server llama-bench llama-quantize)
foreach(link ${KEEL_LINKS})
  add_custom_command(TARGET keel POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink keel $<TARGET_FILE_DIR:keel>/${link})
endforeach()

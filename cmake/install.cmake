# What `make install` and the packages hold. Every path is relative, so a tree can be moved.

set(manual ${PROJECT_BINARY_DIR}/manual)
file(GLOB generator_sources CONFIGURE_DEPENDS src/cli/generate/*.c)
add_executable(keel-generate ${generator_sources} ${PROJECT_BINARY_DIR}/build_info.c)
target_link_libraries(keel-generate PRIVATE keel_core)
add_custom_command(OUTPUT ${manual}/keel.fish
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}/man1
  COMMAND keel-generate ${manual}
  DEPENDS keel-generate
  COMMENT "Writing the man pages and completions")
add_custom_target(installable ALL DEPENDS keel ${manual}/keel.fish)

# In a folder of their own, so that they shadow no llama.cpp that is on the PATH.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/llama)
foreach(link ${KEEL_LINKS})
  file(CREATE_LINK ../../../bin/keel ${PROJECT_BINARY_DIR}/llama/${link} SYMBOLIC)
endforeach()

set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(TARGETS keel RUNTIME DESTINATION bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/llama DESTINATION lib/keel)
install(FILES packaging/keel.service DESTINATION lib/systemd/system)
install(DIRECTORY ${manual}/man1 DESTINATION share/man)
install(FILES ${manual}/keel.bash DESTINATION share/bash-completion/completions RENAME keel)
install(FILES ${manual}/_keel DESTINATION share/zsh/site-functions)
install(FILES ${manual}/keel.fish DESTINATION share/fish/vendor_completions.d)
install(FILES README.md DESTINATION share/doc/keel)
install(DIRECTORY docs DESTINATION share/doc/keel)
install(FILES packaging/nginx-replicas.conf DESTINATION share/doc/keel/packaging)

# The tarball's program: the same objects, with every library but libc linked in and hidden. Shared
# copies beside it would be loaded for the GPU's driver too, in place of the system's.
add_executable(keel-static EXCLUDE_FROM_ALL src/cli/main.c ${PROJECT_BINARY_DIR}/build_info.c)
add_dependencies(keel-static keel_core)
target_include_directories(keel-static PRIVATE
  $<TARGET_PROPERTY:keel_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_directories(keel-static PRIVATE ${PROJECT_BINARY_DIR}/static-libs)
target_link_options(keel-static PRIVATE -Wl,-Map,${PROJECT_BINARY_DIR}/keel-static.map)
target_link_libraries(keel-static PRIVATE $<TARGET_FILE:keel_core> -Wl,--exclude-libs,ALL
  -Wl,-Bstatic ${LIBS_LIBRARIES} -lssl -lcrypto -lz -ltinfo -lbsd -lmd -Wl,-Bdynamic
  Threads::Threads m ${CMAKE_DL_LIBS})

set(KEEL_PACKAGER "The keel project" CACHE STRING "The Maintainer of the Debian package")
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION}+${KEEL_BUILD_NUMBER})
set(CPACK_PACKAGE_CONTACT ${KEEL_PACKAGER})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "server for GGUF language models")
set(CPACK_PACKAGE_DESCRIPTION
  "keel runs language models on AMD and NVIDIA GPUs and on the CPU, with the flags
and the HTTP API of llama-server. It knows its peak memory before it loads.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/debian.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libvulkan1, mesa-vulkan-drivers | vulkan-icd")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/postinst
    ${PROJECT_SOURCE_DIR}/packaging/prerm)
include(CPack)

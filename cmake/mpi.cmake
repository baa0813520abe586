# Open MPI, for a model that is spread over several hosts. Only its header is used here: the library
# is loaded when mpirun starts the program.
option(KEEL_MPI "Run under Open MPI's mpirun, if its header is found" ON)
if(KEEL_MPI)
  pkg_check_modules(OMPI QUIET ompi-c)
endif()
if(KEEL_MPI AND OMPI_FOUND)
  list(TRANSFORM OMPI_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_options)
  set_source_files_properties(src/ranks/wire.c PROPERTIES
    COMPILE_OPTIONS "${mpi_options}" COMPILE_DEFINITIONS KEEL_WITH_MPI)
elseif(KEEL_MPI)
  message(STATUS "Leaving out mpirun: it needs Open MPI's header (libopenmpi-dev)")
endif()

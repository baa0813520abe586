# cmake -DIN=a.ptx -DOUT=b.ptx -P ptx_bounds.cmake
# Gives each kernel the launch bounds that KERNEL() left in a comment, so that the driver's compiler
# keeps to the registers that a block of that size can have, and its wait for the kernel before it.
# Drops comments and indentation too.
file(READ "${IN}" ptx)
string(REGEX MATCHALL "// bounds [a-z0-9_]+ [0-9]+ [0-9]+ [a-z]+" notes "${ptx}")
foreach(note ${notes})
  string(REGEX MATCH "bounds ([a-z0-9_]+) ([0-9]+) ([0-9]+) ([a-z]+)" unused "${note}")
  set(opening "\n.maxntid ${CMAKE_MATCH_2}, 1, 1\n.minnctapersm ${CMAKE_MATCH_3}\n{")
  if(CMAKE_MATCH_4 STREQUAL "waits")
    string(APPEND opening "\n/*90 griddepcontrol.wait; griddepcontrol.launch_dependents; 90*/")
  endif()
  string(REGEX REPLACE "(\\.entry ${CMAKE_MATCH_1}\\([^)]*\\))[^{]*{" "\\1${opening}" ptx "${ptx}")
endforeach()
string(REGEX REPLACE "[ \t]*//[^\n]*" "" ptx "${ptx}")
string(REGEX REPLACE "\n[ \t\n]+" "\n" ptx "${ptx}")
file(WRITE "${OUT}" "${ptx}")

# Runs at the end of `cmake --install`, for the files that depend on the prefix or on the program.
cmake_policy(VERSION 3.25)
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
string(REGEX REPLACE "/$" "" prefix "${prefix}")

# Makes room for a file, and lists it in install_manifest.txt.
macro(announce path)
  set(target "$ENV{DESTDIR}${path}")
  message(STATUS "Installing: ${target}")
  get_filename_component(folder "${path}" DIRECTORY)
  file(INSTALL DESTINATION "${folder}" TYPE DIRECTORY FILES "" MESSAGE_NEVER)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${path}")
endmacro()

macro(install_text path variable)
  announce("${path}")
  file(WRITE "${target}" "${${variable}}")
  file(CHMOD "${target}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
endmacro()

execute_process(COMMAND "${program}" manual OUTPUT_VARIABLE page COMMAND_ERROR_IS_FATAL ANY)
install_text("${prefix}/share/man/man1/airlock.1" page)

string(REPLACE "%" "%%" command "${prefix}/bin/airlock")
if(command MATCHES " ")
  set(command "\"${command}\"")
endif()
file(READ "${source}/deploy/systemd/airlock.service" unit)
string(REPLACE "=/usr/local/bin/airlock " "=${command} " unit "${unit}")
install_text("${prefix}/lib/systemd/system/airlock.service" unit)

# The docs link to these as their neighbours.
foreach(name examples templates)
  announce("${prefix}/share/doc/airlock/${name}")
  file(CREATE_LINK ../../airlock/${name} "${target}" SYMBOLIC)
endforeach()

# The program reads this path whatever its prefix, but a private prefix must not touch the system.
# It is not in the manifest, so that removing what that lists leaves it.
set(configuration "$ENV{DESTDIR}/etc/airlock/airlock.conf")
if(EXISTS "${configuration}" OR IS_SYMLINK "${configuration}")
  message(STATUS "Keeping: ${configuration}")
elseif(prefix MATCHES "^(/usr|/usr/local|)$")
  file(INSTALL "${source}/deploy/airlock.conf" DESTINATION /etc/airlock)
  list(POP_BACK CMAKE_INSTALL_MANIFEST_FILES)
endif()

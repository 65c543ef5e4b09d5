cmake_minimum_required(VERSION 3.25)
project(airlock VERSION 0.1.0 LANGUAGES C)

set(AIRLOCK_SANITIZE "" CACHE STRING "Sanitizers for the host's code, such as address,undefined")
option(AIRLOCK_TESTS "Build the unit tests and the tests' helper programs" OFF)
option(AIRLOCK_FUZZ "Build the fuzzers (needs clang)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(src)
add_compile_definitions(_GNU_SOURCE AIRLOCK_VERSION="${PROJECT_VERSION}")
add_compile_options(-fstack-protector-strong -fstack-clash-protection -fcf-protection)
set(AIRLOCK_WARNINGS -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla
    -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers)

# The options of all that runs on the host. The agent is static, so it cannot have sanitizers.
add_library(host_options INTERFACE)
target_compile_options(host_options INTERFACE ${AIRLOCK_WARNINGS} -fPIE)
target_link_options(host_options INTERFACE -pie -Wl,-z,relro,-z,now,--as-needed)
if(AIRLOCK_SANITIZE)
  target_compile_options(host_options INTERFACE
    -fsanitize=${AIRLOCK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(host_options INTERFACE -fsanitize=${AIRLOCK_SANITIZE})
  target_compile_definitions(host_options INTERFACE AIRLOCK_SANITIZED)
else()
  target_compile_options(host_options INTERFACE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
if(AIRLOCK_TESTS)
  target_compile_definitions(host_options INTERFACE AIRLOCK_FAULT_POINTS)
endif()
if(AIRLOCK_FUZZ)
  target_compile_options(host_options INTERFACE -fsanitize=fuzzer-no-link)
endif()

# One static library per folder of src/, linked to the layers and libraries that it may use.
function(airlock_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC host_options ${ARGN})
endfunction()

# Makes `file` part of `target`, as the bytes from <symbol>_start to <symbol>_end.
function(airlock_embed target symbol file)
  set(source ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embed.c.in ${source} @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
endfunction()

foreach(layer base wire guest http gateway image store node verify control api cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

include(cmake/install.cmake)

if(AIRLOCK_TESTS OR AIRLOCK_FUZZ)
  enable_testing()
  add_subdirectory(tests)
endif()

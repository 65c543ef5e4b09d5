# The agent is static, so it takes its own copies of base and wire: without sanitizers, and without
# the files that need other libraries than the tar code's.
file(GLOB agent_sources CONFIGURE_DEPENDS *.c)
foreach(name buf clock draft error file io log scope tar_pack tar_unpack text wait)
  list(APPEND agent_sources ../base/${name}.c)
endforeach()
add_executable(airlock-agent ${agent_sources} ../wire/wire.c)
target_compile_options(airlock-agent PRIVATE ${AIRLOCK_WARNINGS}
  -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -ffunction-sections -fdata-sections)
# Stripped, so that its bytes, and with them the initramfs's digest, do not depend on the build's path.
target_link_options(airlock-agent PRIVATE -static -s -Wl,--gc-sections,--build-id=none)
target_link_libraries(airlock-agent PRIVATE archive z)
set_target_properties(airlock-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The same code built for the host, for unit tests and fuzzers.
airlock_layer(guest wire)
set_target_properties(guest PROPERTIES EXCLUDE_FROM_ALL ON)

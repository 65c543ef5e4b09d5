# What `cmake --install` puts where. The prefix can still change then, so the folders are fixed.
set(shared share/airlock)
set(documents share/doc/airlock)

install(TARGETS airlock DESTINATION bin)
install(FILES src/cli/completion.bash DESTINATION share/bash-completion/completions RENAME airlock)
install(FILES src/cli/completion.fish DESTINATION share/fish/vendor_completions.d
        RENAME airlock.fish)
install(FILES src/cli/completion.zsh DESTINATION share/zsh/site-functions RENAME _airlock)

install(FILES deploy/airlock.conf deploy/systemd/airlock.env DESTINATION ${shared})
install(FILES README.md LICENSE DESTINATION ${documents})
install(DIRECTORY docs DESTINATION ${documents})
# Not the checkout's own modes, which follow the umask of whoever cloned it.
file(GLOB_RECURSE samples RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS examples/* templates/*)
list(FILTER samples EXCLUDE REGEX "/(__pycache__|node_modules|\\.[a-z]+_cache)/")
foreach(sample ${samples})
  cmake_path(GET sample PARENT_PATH folder)
  file(READ ${sample} start LIMIT 2 HEX)
  if(start STREQUAL "2321") # "#!"
    install(PROGRAMS ${sample} DESTINATION ${shared}/${folder})
  else()
    install(FILES ${sample} DESTINATION ${shared}/${folder})
  endif()
endforeach()

# The notices of what is built into the program. Debian 13's llhttp is a shared library.
find_xterm(xterm_share)
install(FILES ${xterm_share}/doc/node-xterm/copyright DESTINATION ${documents}/notices
        RENAME node-xterm)
if(NOT LLHTTP_LIBRARY)
  install(FILES ${LLHTTP_ROOT}/usr/share/doc/node-llhttp/copyright DESTINATION ${documents}/notices
          RENAME node-llhttp)
endif()
foreach(package comerr-dev libarchive-dev libc6-dev libexpat1-dev libext2fs-dev zlib1g-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION ${documents}/notices RENAME ${package} OPTIONAL)
endforeach()

install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])\nset(program [[$<TARGET_FILE:airlock>]])")
install(SCRIPT cmake/install_generated.cmake)

airlock_layer(cli api node image verify curl)
foreach(shell bash zsh fish)
  airlock_embed(cli ${shell}_completion ${CMAKE_CURRENT_SOURCE_DIR}/completion.${shell})
endforeach()
airlock_embed(cli mcp_tools_json ${CMAKE_CURRENT_SOURCE_DIR}/mcp/tools.json)

add_executable(airlock main.c)
target_link_libraries(airlock PRIVATE cli)
set_target_properties(airlock PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

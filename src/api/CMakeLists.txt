airlock_layer(api control http)
airlock_embed(api openapi_json ${CMAKE_CURRENT_SOURCE_DIR}/native/openapi.json)
airlock_embed(api llms_txt ${CMAKE_CURRENT_SOURCE_DIR}/native/llms.txt)
airlock_embed(api add_user_script ${CMAKE_CURRENT_SOURCE_DIR}/e2b/add-user.sh)

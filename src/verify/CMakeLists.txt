airlock_layer(verify gateway http)
airlock_embed(verify probe_source ${CMAKE_CURRENT_SOURCE_DIR}/probe.py)

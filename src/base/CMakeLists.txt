# Only libarchive's tar code is wanted. The shared library would load XML and ICU into every process.
airlock_layer(base crypto jansson libarchive.a z)

# Only libarchive's tar code is wanted: the shared library would load XML and ICU into every process.
# The static one names its other formats too, and the linker drops those and what they need.
airlock_layer(base crypto jansson libarchive.a z bz2 nettle -Wl,--gc-sections)

airlock_layer(gateway wire http cares nghttp2 z brotlidec zstd)

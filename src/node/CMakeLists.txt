airlock_layer(node wire http seccomp zstd)

airlock_layer(node image gateway wire http nftables seccomp zstd)

airlock_layer(node gateway wire http nftables seccomp zstd)

airlock_layer(node wire http nftables seccomp zstd)

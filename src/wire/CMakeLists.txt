airlock_layer(wire base)

airlock_layer(base crypto jansson)

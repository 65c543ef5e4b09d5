airlock_layer(control store node image gateway wire)

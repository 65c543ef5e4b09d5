airlock_layer(control store gateway wire)

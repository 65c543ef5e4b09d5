airlock_layer(control store image gateway wire)

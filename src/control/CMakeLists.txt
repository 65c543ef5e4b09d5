airlock_layer(control store wire)

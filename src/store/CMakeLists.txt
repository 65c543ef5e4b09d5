airlock_layer(store base sqlite3)

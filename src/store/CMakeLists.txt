find_package(PostgreSQL 14 REQUIRED)
airlock_layer(store base sqlite3 curl zstd libexpat.a PostgreSQL::PostgreSQL)

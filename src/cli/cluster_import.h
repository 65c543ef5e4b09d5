/* `airlock cluster import`. */
#pragma once

int cluster_import_main(int argc, char **argv);

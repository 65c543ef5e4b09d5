/* Paths as text. No I/O. Free the results. */
#pragma once

/*
 * Absolute, with no empty, "." or ".." parts and no slash at the end. Relative paths and ~ start at
 * `home`. As in a shell's cd, ".." takes back the part before it, even if that is a link.
 */
char *path_resolve(const char *path, const char *home);
/* These two take absolute paths. The parent of / is /. */
char *path_join(const char *folder, const char *name);
char *path_parent(const char *path);

/* Named places at which a test can have the server die. A release build has none. */
#pragma once

#ifdef AIRLOCK_FAULT_POINTS
/*
 * With $AIRLOCK_FAULTS naming a folder: appends `name` to its file `passed`, and if its file
 * `armed` holds just that name, removes that file and kills this process.
 */
void fault_point(const char *name);
#else
#define fault_point(name) ((void)0)
#endif

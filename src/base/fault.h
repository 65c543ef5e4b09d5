/* Named places at which a test can have the server die. A release build has none. */
#pragma once

#ifdef AIRLOCK_FAULT_POINTS
/*
 * With $AIRLOCK_FAULTS naming a folder: appends `name` to its file `passed`. If its file `armed`
 * holds "NAME N", and `passed` now has this name N times, removes `armed` and kills this process.
 */
void fault_point(const char *name);
#else
#define fault_point(name) ((void)0)
#endif

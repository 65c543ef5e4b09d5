/* What this host has. */
#pragma once

#include "base/error.h"

enum {
    HOST_TEXT_SIZE = 96
};

/* True if a VM can really be made; otherwise `why_not` says what to do. Needs root. */
MUST_USE bool host_has_kvm(struct error *why_not);
/* The memory that our processes may use, a cgroup's limit included. */
uint64_t host_memory_mib(void);
uint64_t host_memory_available_mib(void);
/* Vendor, family and model: what saved vCPU state depends on. */
void host_cpu_model(char out[HOST_TEXT_SIZE]);
/* CPUID's feature bits, in hex. A guest that has seen one goes on using it. */
void host_cpu_features(char out[HOST_TEXT_SIZE]);
/* Whether each bit of `wanted` is set in `present`. Empty text has none. */
bool host_features_cover(const char *present, const char *wanted);
/* Measured, which takes 20 ms. */
uint64_t host_tsc_khz(void);
void host_kernel_release(char out[HOST_TEXT_SIZE]);
/* Whether the filesystem of `dir` tells written pages, zeros too, from unwritten ones. */
bool host_has_exact_holes(int dir);
bool host_has_reflinks(int dir);

#include "node/host.h"

#include "base/file.h"
#include "base/text.h"

#include <cpuid.h>
#include <linux/fs.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <time.h>

#define CPUID_EXTENDED_FEATURES 0x80000001U

enum {
    CPUID_VMX = 1 << 5,
    CPUID_SVM = 1 << 2,
    CPUID_STRUCTURED_FEATURES = 7,
    CPUID_SAVED_STATES = 13,
    SETTING_MAX_SIZE = 64 * KIB,
    PROBE_PAGE_SIZE = 4 * KIB,
    TSC_SAMPLE_NS = 20 * 1000 * 1000,
    TSC_READ_ATTEMPTS = 8,
};

struct cpuid {
    unsigned a, b, c, d;
};

static struct cpuid read_cpuid(unsigned leaf)
{
    struct cpuid out = {0};
    __get_cpuid_count(leaf, 0, &out.a, &out.b, &out.c, &out.d);
    return out;
}

bool host_has_kvm(struct error *why_not)
{
    if (!(read_cpuid(1).c & CPUID_VMX) && !(read_cpuid(CPUID_EXTENDED_FEATURES).c & CPUID_SVM))
        return fail(why_not, ERR_PRECONDITION,
                    "the CPU offers no virtualisation; turn on VT-x or AMD-V in the firmware, or "
                    "use a cloud machine with nested virtualisation");
    autoclose int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0)
        return fail_errno(
            why_not, errno == EACCES ? "only root can check /dev/kvm"
                                     : "run `modprobe kvm_intel` or `modprobe kvm_amd`: /dev/kvm");
    autoclose int vm = ioctl(kvm, KVM_CREATE_VM, 0);
    return vm >= 0 || fail_errno(why_not, "/dev/kvm makes no VM; is another hypervisor running?");
}

/* The number that follows `label` in a file, or UINT64_MAX. */
static uint64_t read_number(const char *path, const char *label)
{
    autobuf struct buf text = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, path, SETTING_MAX_SIZE, &text, &ignored))
        return UINT64_MAX;
    const char *found = strstr(buf_text(&text), label);
    if (!found)
        return UINT64_MAX;
    char *end = NULL;
    uint64_t value = strtoull(found + strlen(label), &end, 10);
    return end == found + strlen(label) ? UINT64_MAX : value;
}

uint64_t host_memory_mib(void)
{
    uint64_t machine = read_number("/proc/meminfo", "MemTotal:") / KIB;
    /* These have a number only inside a container. */
    uint64_t version_2 = read_number("/sys/fs/cgroup/memory.max", "") / MIB;
    uint64_t version_1 = read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "") / MIB;
    uint64_t container = MIN_OF(version_1, version_2);
    return MIN_OF(machine, container);
}

uint64_t host_memory_available_mib(void)
{
    return read_number("/proc/meminfo", "MemAvailable:") / KIB;
}

void host_cpu_model(char out[HOST_TEXT_SIZE])
{
    struct cpuid first = read_cpuid(0);
    unsigned vendor[] = {first.b, first.d, first.c, 0};
    unsigned signature = read_cpuid(1).a;
    text_format(out, HOST_TEXT_SIZE, "%s family %u model %u", (const char *)vendor,
                (signature >> 8 & 0xf) + (signature >> 20 & 0xff),
                (signature >> 4 & 0xf) | (signature >> 12 & 0xf0));
}

void host_cpu_features(char out[HOST_TEXT_SIZE])
{
    struct cpuid basic = read_cpuid(1), structured = read_cpuid(CPUID_STRUCTURED_FEATURES);
    struct cpuid extended = read_cpuid(CPUID_EXTENDED_FEATURES);
    text_format(out, HOST_TEXT_SIZE, "%08x%08x%08x%08x%08x%08x%08x%08x", basic.c, basic.d,
                structured.b, structured.c, structured.d, read_cpuid(CPUID_SAVED_STATES).a,
                extended.c, extended.d);
}

static unsigned long digit_value(char digit)
{
    return strtoul((char[]){digit, '\0'}, NULL, 16);
}

bool host_features_cover(const char *present, const char *wanted)
{
    for (; *wanted; wanted++, present += *present != '\0')
        if (digit_value(*wanted) & ~digit_value(*present))
            return false;
    return true;
}

struct instant {
    uint64_t ns, ticks;
};

/* The tightest of a few readings, since any one may be interrupted. */
static struct instant read_both_clocks(void)
{
    struct instant best = {0};
    uint64_t best_spread = UINT64_MAX;
    for (int i = 0; i < TSC_READ_ATTEMPTS; i++) {
        struct timespec now;
        uint64_t before = __builtin_ia32_rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t spread = __builtin_ia32_rdtsc() - before;
        if (spread < best_spread) {
            best_spread = spread;
            best = (struct instant){now.tv_sec * UINT64_C(1000000000) + now.tv_nsec,
                                    before + spread / 2};
        }
    }
    return best;
}

uint64_t host_tsc_khz(void)
{
    struct instant start = read_both_clocks();
    nanosleep(&(struct timespec){.tv_nsec = TSC_SAMPLE_NS}, NULL);
    struct instant end = read_both_clocks();
    return (end.ticks - start.ticks) * 1000000 / (end.ns - start.ns);
}

void host_kernel_release(char out[HOST_TEXT_SIZE])
{
    struct utsname names = {0};
    uname(&names);
    text_copy(out, HOST_TEXT_SIZE, names.release);
}

/* A nameless file whose second page, of four, was written with zeros. */
static int open_probe(int dir)
{
    static const uint8_t zeros[PROBE_PAGE_SIZE];
    autoclose int fd = openat(dir, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    bool made = fd >= 0 && ftruncate(fd, 4 * sizeof(zeros)) == 0 &&
                pwrite(fd, zeros, sizeof(zeros), sizeof(zeros)) == sizeof(zeros) && fsync(fd) == 0;
    return made ? fd_move(&fd) : -1;
}

bool host_has_exact_holes(int dir)
{
    autoclose int fd = open_probe(dir);
    struct error ignored;
    off_t start = 0;
    off_t end = 0;
    return fd >= 0 && file_next_data(fd, &start, &end, &ignored) && start == PROBE_PAGE_SIZE &&
           end - start == PROBE_PAGE_SIZE;
}

bool host_has_reflinks(int dir)
{
    autoclose int from = open_probe(dir);
    autoclose int to = openat(dir, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    return from >= 0 && to >= 0 && ioctl(to, FICLONE, from) == 0;
}

#include "node/jail/seccomp.h"

#include "base/file.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static const char shared_calls[] =
    "read write readv writev pread64 pwrite64 close lseek fstat newfstatat fcntl openat unlink "
    "poll ppoll brk munmap mremap madvise futex getrandom clock_gettime clock_nanosleep "
    "gettimeofday sched_yield getpid gettid rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack "
    "restart_syscall accept4 sendmsg recvmsg sendto recvfrom setsockopt exit exit_group";

static const char warden_calls[] =
    "connect waitid fallocate fstatfs fchmod unlinkat timer_create timer_settime";

/*
 * The VMM needs execve to start at all. It then adds a stricter filter of its own, and its root
 * holds no other program.
 */
static const char vmm_calls[] =
    "execve arch_prctl prctl seccomp set_tid_address set_robust_list rseq prlimit64 getrlimit "
    "uname sysinfo getuid geteuid getgid getegid getresuid getresgid getppid getcwd open stat "
    "lstat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64 preadv "
    "pwritev fsync fdatasync ftruncate ioctl dup dup2 dup3 pipe pipe2 eventfd2 signalfd4 "
    "timerfd_create timerfd_settime epoll_create1 epoll_ctl epoll_wait epoll_pwait pselect6 mmap "
    "mprotect mincore msync membarrier memfd_create nanosleep clock_getres time sched_getaffinity "
    "rt_sigpending rt_sigtimedwait tgkill tkill bind listen getsockname getpeername getsockopt "
    "shutdown";

/* For the gateway, the dialler and the imager, which share none of the lists above. */
static const char egress_calls[] =
    "read write readv writev pread64 pwrite64 close lseek fstat newfstatat fcntl poll ppoll brk "
    "munmap mremap madvise futex getrandom clock_gettime clock_nanosleep gettimeofday sched_yield "
    "sched_getaffinity getpid gettid getuid geteuid getgid getegid sysinfo rt_sigaction "
    "rt_sigprocmask rt_sigreturn sigaltstack restart_syscall set_robust_list rseq recvmsg recvfrom "
    "getsockname getpeername getsockopt shutdown eventfd2 exit exit_group";

static const char gateway_calls[] = "accept4 pipe2 splice dup3";

static const char dialler_calls[] = "connect bind sendto sendmsg setsockopt uname";

static const char imager_calls[] =
    "ftruncate fallocate fstatfs fsync fdatasync copy_file_range pipe2";

static int allow_all(scmp_filter_ctx rules, const char *list)
{
    autofree char *names = must_strdup(list);
    int result = 0;
    char *rest = NULL;
    for (char *name = strtok_r(names, " ", &rest); name && !result;
         name = strtok_r(NULL, " ", &rest))
        result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    return result;
}

static int add_rule(scmp_filter_ctx rules, uint32_t action, int call, unsigned argument,
                    uint64_t mask, uint64_t value)
{
    struct scmp_arg_cmp test = {argument, SCMP_CMP_MASKED_EQ, mask, value};
    return seccomp_rule_add_array(rules, action, call, 1, &test);
}

static bool add_warden_rules(scmp_filter_ctx rules)
{
    return !allow_all(rules, warden_calls) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, UINT32_MAX, SIOCGIFFLAGS) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2, PROT_EXEC, 0) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 2, PROT_EXEC, 0) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(socket), 0, UINT32_MAX, AF_INET);
}

static bool add_vmm_rules(scmp_filter_ctx rules, bool restored)
{
    /*
     * To return a guest's free pages, QEMU punches a hole in the memory file and then drops its
     * private copies. A restored VM shares that file, which is sealed, so the first step is made
     * to succeed without effect.
     */
    uint32_t punch = restored ? SCMP_ACT_ERRNO(0) : SCMP_ACT_ALLOW;
    return !allow_all(rules, vmm_calls) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD) &&
           !add_rule(rules, punch, SCMP_SYS(fallocate), 1, UINT32_MAX,
                     FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);
}

static int allow_socket(scmp_filter_ctx rules, int call, int family, int type, int protocol)
{
    const struct scmp_arg_cmp tests[] = {
        {0, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint64_t)family},
        {1, SCMP_CMP_MASKED_EQ, UINT32_MAX & ~(uint64_t)(SOCK_CLOEXEC | SOCK_NONBLOCK),
         (uint64_t)type},
        {2, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint64_t)protocol},
    };
    return seccomp_rule_add_array(rules, SCMP_ACT_ALLOW, call, COUNT_OF(tests), tests);
}

/* A pair of any other type could be pointed at one of the host's sockets. */
static bool add_egress_rules(scmp_filter_ctx rules)
{
#ifdef AIRLOCK_SANITIZED
    /* ThreadSanitizer's own thread would spin without it. */
    if (allow_all(rules, "nanosleep"))
        return false;
#endif
    return !allow_all(rules, egress_calls) &&
           !allow_socket(rules, SCMP_SYS(socketpair), AF_UNIX, SOCK_SEQPACKET, 0) &&
           !allow_socket(rules, SCMP_SYS(socketpair), AF_UNIX, SOCK_STREAM, 0) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2, PROT_EXEC, 0) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 2, PROT_EXEC, 0) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCOUTQ);
}

static int allow_socket_option(scmp_filter_ctx rules, int name)
{
    const struct scmp_arg_cmp tests[] = {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, SOL_SOCKET},
                                         {2, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint64_t)name}};
    return seccomp_rule_add_array(rules, SCMP_ACT_ALLOW, SCMP_SYS(setsockopt), COUNT_OF(tests),
                                  tests);
}

/*
 * Its sockets to origins are in the host's network. MSG_FASTOPEN would connect one anew, and some
 * options, such as a source route or a device, would send its packets another way.
 */
static bool add_dialled_rules(scmp_filter_ctx rules, const char *calls)
{
    return add_egress_rules(rules) && !allow_all(rules, calls) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(setsockopt), 1, UINT32_MAX, IPPROTO_TCP) &&
           !allow_socket_option(rules, SO_LINGER) && !allow_socket_option(rules, SO_KEEPALIVE) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(sendto), 3, MSG_FASTOPEN, 0) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(sendmsg), 2, MSG_FASTOPEN, 0);
}

/* libcurl 7.88 connects even a socket that it is told is connected: that succeeds without effect.
 */
static bool add_imager_rules(scmp_filter_ctx rules)
{
    return add_dialled_rules(rules, imager_calls) &&
           !seccomp_rule_add(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(connect), 0);
}

/* It sees the host's files, for the resolver's settings, so it may open them only to read. */
static bool add_dialler_rules(scmp_filter_ctx rules)
{
    static const int sockets[][3] = {
        {AF_INET, SOCK_STREAM},
        {AF_INET, SOCK_DGRAM},
        {AF_INET6, SOCK_STREAM},
        {AF_INET6, SOCK_DGRAM},
        {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE},
    };
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        if (allow_socket(rules, SCMP_SYS(socket), sockets[i][0], sockets[i][1], sockets[i][2]))
            return false;
    return add_egress_rules(rules) && !allow_all(rules, dialler_calls) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC,
                     O_RDONLY);
}

static bool add_rules(scmp_filter_ctx rules, enum filter filter)
{
    if (filter == FILTER_GATEWAY)
        return add_dialled_rules(rules, gateway_calls);
    if (filter == FILTER_IMAGER)
        return add_imager_rules(rules);
    if (filter == FILTER_DIALLER)
        return add_dialler_rules(rules);
    return !allow_all(rules, shared_calls) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(socket), 0, UINT32_MAX, AF_UNIX) &&
           !add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 0, UINT32_MAX, AF_UNIX) &&
           (filter == FILTER_WARDEN ? add_warden_rules(rules)
                                    : add_vmm_rules(rules, filter == FILTER_RESTORED_VMM));
}

bool filter_compile(enum filter filter, struct buf *program, struct error *err)
{
    autoclose int fd = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    bool compiled = fd >= 0 && rules && add_rules(rules, filter) && !seccomp_export_bpf(rules, fd);
    seccomp_release(rules);
    off_t size = compiled ? lseek(fd, 0, SEEK_END) : 0;
    if (size <= 0)
        return fail(err, ERR_SYSTEM, "libseccomp could not compile a filter");
    if (!file_read_at(fd, buf_reserve(program, (size_t)size), (size_t)size, 0, err))
        return false;
    buf_commit(program, (size_t)size);
    return true;
}

bool filter_load(const struct buf *program, struct error *err)
{
    struct sock_fprog filter = {(unsigned short)(program->size / sizeof(struct sock_filter)),
                                (void *)program->data};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0 ||
           fail_errno(err, "load the seccomp filter");
}

#include "unit.h"

#include "node/jail/seccomp.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    PUNCH = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
};

/* The errno of one system call under a filter. The arguments make it harmless if it is allowed. */
static int errno_under(enum filter filter, long call, long first, long second, long third)
{
    autobuf struct buf program = {0};
    struct error err;
    assert_true(filter_compile(filter, &program, &err));
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || !filter_load(&program, &err))
            syscall(SYS_exit_group, 255);
        syscall(SYS_exit_group, syscall(call, first, second, third, 0L, 0L, 0L) < 0 ? errno : 0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void test_no_filter_lets_these_through(void **state)
{
    (void)state;
    static const long calls[][2] = {
        {SYS_fork},
        {SYS_clone, SIGCHLD},
        {SYS_clone3},
        {SYS_unshare},
        {SYS_setns, -1},
        {SYS_mount},
        {SYS_chroot},
        {SYS_ptrace, -1},
        {SYS_process_vm_readv},
        {SYS_bpf, -1},
        {SYS_keyctl, -1},
        {SYS_io_uring_setup},
        {SYS_userfaultfd, -1},
        {SYS_perf_event_open},
        {SYS_open_by_handle_at, -1},
        {SYS_setuid, -1},
        {SYS_socket, AF_PACKET},
        {SYS_socket, AF_NETLINK},
        {SYS_socket, AF_VSOCK},
    };
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            assert_int_equal(errno_under(filter, calls[i][0], calls[i][1], 0, 0), ENOSYS);
}

static void test_the_warden_dials_but_runs_no_new_code(void **state)
{
    (void)state;
    assert_int_equal(errno_under(FILTER_WARDEN, SYS_socket, AF_INET, SOCK_STREAM, 0), 0);
    assert_int_equal(errno_under(FILTER_WARDEN, SYS_execve, 0, 0, 0), ENOSYS);
    assert_int_equal(errno_under(FILTER_WARDEN, SYS_mprotect, 0, 0, PROT_READ), 0);
    assert_int_equal(errno_under(FILTER_WARDEN, SYS_mprotect, 0, 0, PROT_EXEC), ENOSYS);
}

static void test_a_vmm_has_no_network_and_allocates_no_disk(void **state)
{
    (void)state;
    assert_int_equal(errno_under(FILTER_RESTORED_VMM, SYS_socket, AF_INET, SOCK_STREAM, 0), ENOSYS);
    assert_int_equal(errno_under(FILTER_RESTORED_VMM, SYS_fallocate, -1, 0, 0), ENOSYS);
    assert_int_equal(errno_under(FILTER_RESTORED_VMM, SYS_fallocate, -1, PUNCH, 0), 0);
    assert_int_equal(errno_under(FILTER_BOOTED_VMM, SYS_fallocate, -1, PUNCH, 0), EBADF);
}

static void test_a_gateway_can_reach_nothing_by_itself(void **state)
{
    (void)state;
    static const long calls[][4] = {
        {SYS_socket, AF_INET, SOCK_STREAM},
        {SYS_socket, AF_UNIX, SOCK_STREAM},
        {SYS_socketpair, AF_UNIX, SOCK_DGRAM},
        {SYS_connect, -1},
        {SYS_bind, -1},
        {SYS_listen, -1},
        {SYS_sendmsg, -1, 0, MSG_FASTOPEN | MSG_NOSIGNAL},
        {SYS_sendmmsg, -1},
        {SYS_setsockopt, -1, IPPROTO_IP, IP_OPTIONS},
        {SYS_setsockopt, -1, IPPROTO_IPV6, IPV6_RTHDR},
        {SYS_setsockopt, -1, SOL_SOCKET, SO_BINDTODEVICE},
        {SYS_ioctl, -1, SIOCGIFCONF},
        {SYS_openat, -1},
        {SYS_execve},
        {SYS_pidfd_send_signal, -1},
        {SYS_pidfd_getfd, -1},
        {SYS_mprotect, 0, 0, PROT_EXEC},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_int_equal(
            errno_under(FILTER_GATEWAY, calls[i][0], calls[i][1], calls[i][2], calls[i][3]),
            ENOSYS);
    assert_int_not_equal(errno_under(FILTER_GATEWAY, SYS_sendmsg, -1, 0, MSG_NOSIGNAL), ENOSYS);
    assert_int_equal(errno_under(FILTER_GATEWAY, SYS_setsockopt, -1, SOL_SOCKET, SO_LINGER), EBADF);
    assert_int_equal(errno_under(FILTER_GATEWAY, SYS_setsockopt, -1, IPPROTO_TCP, 0), EBADF);
}

static void test_the_dialler_has_ip_sockets_and_only_reads_files(void **state)
{
    (void)state;
    enum filter filter = FILTER_DIALLER;
    assert_int_equal(errno_under(filter, SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), 0);
    assert_int_equal(errno_under(filter, SYS_socket, AF_UNIX, SOCK_STREAM, 0), ENOSYS);
    assert_int_equal(errno_under(filter, SYS_openat, -1, 0, O_RDONLY), EFAULT);
    assert_int_equal(errno_under(filter, SYS_openat, -1, 0, O_WRONLY), ENOSYS);
    assert_int_equal(errno_under(filter, SYS_openat, -1, 0, O_CREAT), ENOSYS);
    assert_int_equal(errno_under(filter, SYS_execve, 0, 0, 0), ENOSYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_filter_lets_these_through),
        cmocka_unit_test(test_the_warden_dials_but_runs_no_new_code),
        cmocka_unit_test(test_a_vmm_has_no_network_and_allocates_no_disk),
        cmocka_unit_test(test_a_gateway_can_reach_nothing_by_itself),
        cmocka_unit_test(test_the_dialler_has_ip_sockets_and_only_reads_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

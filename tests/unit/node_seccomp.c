#include "unit.h"

#include "node/jail/seccomp.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_filter_lets_these_through),
        cmocka_unit_test(test_the_warden_dials_but_runs_no_new_code),
        cmocka_unit_test(test_a_vmm_has_no_network_and_allocates_no_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

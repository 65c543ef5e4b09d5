#include "cli/mcp/streams.h"

#include <fcntl.h>

bool mcp_streams_take(struct mcp_streams *out, struct error *err)
{
    autoclose int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    out->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    out->output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return (null >= 0 && out->input >= 0 && out->output >= 0 && dup2(null, STDIN_FILENO) >= 0 &&
            dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) ||
           fail_errno(err, "set the standard streams aside");
}

void mcp_streams_close(struct mcp_streams *streams)
{
    fd_drop(&streams->input);
    fd_drop(&streams->output);
}

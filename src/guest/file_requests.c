#include "guest/file_requests.h"

#include "guest/file_jobs.h"

static worker_job *job_of(uint16_t type)
{
    static worker_job *const jobs[] = {
        [FILE_STAT - AGENT_FILES] = job_stat,
        [FILE_LIST - AGENT_FILES] = job_list,
        [FILE_MAKE_FOLDER - AGENT_FILES] = job_make_folder,
        [FILE_REMOVE - AGENT_FILES] = job_remove,
        [FILE_RENAME - AGENT_FILES] = job_rename,
        [FILE_DOWNLOAD - AGENT_FILES] = job_download,
        [FILE_UPLOAD - AGENT_FILES] = job_upload,
    };
    size_t index = (size_t)type - AGENT_FILES;
    return index < COUNT_OF(jobs) ? jobs[index] : NULL;
}

static void handle_file_request(struct connection *connection, const struct wire_message *request)
{
    worker_start(connection, request, job_of(request->type));
}

message_handler *file_handler(uint16_t type)
{
    return job_of(type) ? handle_file_request : NULL;
}

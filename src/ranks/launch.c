/* How this process was started, and joining and leaving the job. */
#include "ranks/job.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define MPI_HOST_BYTES (48 * MIB) /* its libraries, threads and buffers */

static uint32_t self, count = 1, on_this_host = 1;
static const wire *joined;

uint32_t ranks_self(void) {
    return self;
}

uint32_t ranks_count(void) {
    return count;
}

uint32_t ranks_on_this_host(void) {
    return on_this_host;
}

uint64_t ranks_host_bytes(void) {
    return count > 1 ? MPI_HOST_BYTES + 2 * CHUNK_BYTES * count : 0;
}

static uint32_t read_number(const char *variable) {
    const char *text = getenv(variable);
    return text ? (uint32_t)MIN(strtoul(text, NULL, 10), UINT32_MAX) : 0;
}

/* Unasked, mpirun binds each rank to one core or socket. Its daemon, our parent, has them all. */
static void undo_default_binding(void) {
    static const char *const requests[] = {
        "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_rmaps_base_mapping_policy", "OMPI_MCA_rmaps_rank_file_path",
        "PRTE_MCA_hwloc_default_binding_policy"};
    for (size_t i = 0; i < COUNT(requests); i++) {
        if (getenv(requests[i]))
            return;
    }
    cpu_set_t all;
    if (sched_getaffinity(getppid(), sizeof all, &all) == 0)
        sched_setaffinity(0, sizeof all, &all);
}

status ranks_join(const char *build, stall_handler *handler, diag *d) {
    uint32_t started = read_number("OMPI_COMM_WORLD_SIZE");
    if (started == 0 && getenv("MPI_LOCALNRANKS") && read_number("PMI_SIZE") > 1)
        return fail(d, ERR_UNSUPPORTED,
                    "MPICH's mpirun started keel, which needs Open MPI's; use mpirun.openmpi");
    if (started == 0)
        return OK;
    undo_default_binding();
    if (started == 1)
        return OK;
    uint32_t rank = read_number("OMPI_COMM_WORLD_RANK");
    if (started > MAX_RANKS || rank >= started)
        return fail(d, ERR_INPUT, "mpirun started %u ranks; start at most %d, one on each host",
                    started, MAX_RANKS);
    TRY(wire_open(&joined, d));
    self = rank;
    count = started;
    on_this_host = MAX(read_number("OMPI_COMM_WORLD_LOCAL_SIZE"), 1);
    streams_start(joined);
    TRY(health_start(handler, d));
    return pulse_start(joined, build, d);
}

status ranks_leave(const diag *failure, diag *d) {
    if (!joined)
        return OK;
    if (self == 0 && failure)
        health_said();
    bool parted = pulse_stop(failure);
    health_said();
    if (parted) /* Otherwise it would wait for ever. */
        joined->finish();
    if (self == 0)
        return failure || ranks_health(d) == OK || d->code == ERR_CANCELLED ? OK : d->code;
    if (parted || !failure)
        return OK;
    if (failure->code != ERR_CANCELLED || ranks_health(d) == OK)
        *d = *failure;
    return d->code;
}

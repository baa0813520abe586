#include "ranks/wire.h"

#ifndef KEEL_WITH_MPI

status wire_open(const wire **w, diag *d) {
    (void)w;
    return fail(d, ERR_UNSUPPORTED,
                "mpirun started several ranks, but this keel was built without Open MPI; use the "
                ".deb, or install libopenmpi-dev and build it again");
}

#else

#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#define LIBRARY "libmpi.so.40" /* Open MPI 3 to 5 */

#define MPI_FUNCTIONS(X)                                                                           \
    X(Init_thread)                                                                                 \
    X(Finalize)                                                                                    \
    X(Comm_set_errhandler)                                                                         \
    X(Isend)                                                                                       \
    X(Irecv)                                                                                       \
    X(Test)                                                                                        \
    X(Iprobe)                                                                                      \
    X(Get_count)

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): this is a declarator */
#define DECLARE(name) __typeof__(MPI_##name) *name;
    MPI_FUNCTIONS(DECLARE)
    MPI_Comm world;
    MPI_Datatype byte;
    MPI_Errhandler errors_return;
} mpi;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static wire_message send_message(uint32_t to, wire_channel channel, const void *data,
                                 size_t bytes) {
    MPI_Request request = NULL;
    pthread_mutex_lock(&turn);
    int error = mpi.Isend(data, (int)bytes, mpi.byte, (int)to, (int)channel, mpi.world, &request);
    pthread_mutex_unlock(&turn);
    return (wire_message){request, error != MPI_SUCCESS};
}

static wire_message receive_message(uint32_t from, wire_channel channel, void *out, size_t bytes) {
    MPI_Request request = NULL;
    pthread_mutex_lock(&turn);
    int error = mpi.Irecv(out, (int)bytes, mpi.byte, (int)from, (int)channel, mpi.world, &request);
    pthread_mutex_unlock(&turn);
    return (wire_message){request, error != MPI_SUCCESS};
}

static wire_state test_message(wire_message *m) {
    if (m->request && !m->broken) {
        MPI_Request request = m->request;
        int done = 0;
        pthread_mutex_lock(&turn);
        m->broken = mpi.Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS;
        pthread_mutex_unlock(&turn);
        m->request = done ? NULL : request;
    }
    if (m->broken)
        return WIRE_BROKEN;
    return m->request ? WIRE_PENDING : WIRE_DONE;
}

/* A probe looks at what has come and only then reads the network, so it takes two. */
static wire_state probe(uint32_t from, wire_channel channel, size_t *bytes) {
    MPI_Status found;
    int error = MPI_SUCCESS, arrived = 0, count = 0;
    pthread_mutex_lock(&turn);
    for (int i = 0; i < 2 && !arrived && error == MPI_SUCCESS; i++)
        error = mpi.Iprobe((int)from, (int)channel, mpi.world, &arrived, &found);
    if (arrived && error == MPI_SUCCESS)
        error = mpi.Get_count(&found, mpi.byte, &count);
    pthread_mutex_unlock(&turn);
    *bytes = (size_t)count;
    if (error != MPI_SUCCESS)
        return WIRE_BROKEN;
    return arrived ? WIRE_DONE : WIRE_PENDING;
}

static void finish(void) {
    mpi.Finalize();
}

static status find_symbol(void *library, const char *symbol, void *field, diag *d) {
    void *address = dlsym(library, symbol);
    if (!address)
        return fail(d, ERR_UNSUPPORTED, LIBRARY " lacks %s; install Open MPI 4 or 5", symbol);
    memcpy(field, (const void *)&address, sizeof address);
    return OK;
}

static status load_library(diag *d) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL); /* Its plug-ins need its symbols. */
    if (!library)
        return fail(d, ERR_UNSUPPORTED, "%s; install Open MPI on every host", dlerror());
#define FIND(name) TRY(find_symbol(library, "MPI_" #name, (void *)&mpi.name, d));
    MPI_FUNCTIONS(FIND)
    TRY(find_symbol(library, "ompi_mpi_comm_world", (void *)&mpi.world, d));
    TRY(find_symbol(library, "ompi_mpi_byte", (void *)&mpi.byte, d));
    return find_symbol(library, "ompi_mpi_errors_return", (void *)&mpi.errors_return, d);
}

status wire_open(const wire **w, diag *d) {
    static const wire over_mpi = {send_message, receive_message, test_message, probe, finish};
    TRY(load_library(d));
    sigset_t stops, before; /* The threads that it starts must leave these to ours. */
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, &before);
    int granted = 0, error = mpi.Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != MPI_SUCCESS || granted < MPI_THREAD_SERIALIZED)
        return fail(d, ERR_IO,
                    "Open MPI did not start; check that every host has the same version");
    mpi.Comm_set_errhandler(mpi.world, mpi.errors_return);
    *w = &over_mpi;
    return OK;
}

#endif

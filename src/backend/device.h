/* device.h: the one interface to everything that computes.
 *
 * A device's life: open, take blocks, bind stages, write weights, lock, then run steps. After the
 * lock it hands out no memory. One thread uses a device at a time, though not always the same. */
#ifndef KEEL_BACKEND_DEVICE_H
#define KEEL_BACKEND_DEVICE_H

#include "backend/apu.h"
#include "backend/leaders.h"
#include "backend/program.h"
#include "base/watchdog.h"

#define MAX_DEVICES 16
#define MAX_DRIVERS 8 /* of one back end */
#define MAX_BLOCKS 256
#define DEVICE_ALIGN 256 /* of every address */

typedef struct backend backend;
typedef struct link_functions link_functions;
typedef struct reordering reordering;

/* All that planning needs to know of a device. It can be written down for one that is absent. */
typedef struct {
    const backend *backend;
    char name[16];         /* as -dev takes it: "CPU", "CUDA0" */
    char description[96];  /* "NVIDIA H100 80GB HBM3" */
    uint32_t index;        /* among its back end's devices */
    uint32_t units;        /* CPU threads to use, or the GPU's compute units */
    bool is_host;          /* its memory is the host's */
    bool only_if_named;    /* never chosen by default: software drivers, the reference */
    bool needs_trial;      /* device_open first tries its driver in a child process */
    bool is_twin;          /* an earlier back end lists the same card, so it is no further GPU */
    uint8_t uuid[16];      /* the card's, the same through every driver; zeros if unknown */
    char pci_address[16];  /* as sysfs spells it; empty if unknown */
    char driver[96];       /* "ROCm 6.4"; may be empty */
    uint32_t driver_index; /* which of its back end's drivers listed it; see use_driver */
    uint64_t total_bytes;
    uint64_t free_bytes;      /* before the driver takes its reserve */
    uint64_t dedicated_bytes; /* if is_host: what is free of a carve-out, and not the host's */
    uint64_t max_block_bytes; /* the largest single allocation */
    uint64_t reserve_bytes;   /* device memory that the driver itself needs once it is open */
    uint64_t host_bytes;      /* host memory that the open device holds: staging, driver, stacks */
    apu_limit apu;            /* the setting that bounds free_bytes, if there is one */
} device_info;

typedef struct {
    uint32_t block;
    uint64_t offset;
} address;

/* Consecutive ops of a program on one device, with the memory that the plan gave them.
 * Buffers that are not live at the same time may share an address. */
typedef struct {
    const program *program;
    uint32_t first_op, n_ops;
    const address *at; /* by buffer id; set for the buffers that these ops use */
    address workspace; /* backend.workspace_bytes of the back end's own, free between calls */
    /* Hints, which a back end may ignore. */
    bool large_only; /* it runs no step of under 32 rows */
    bool continues;  /* the device's last run had the same step, and no matrix was written since */
    bool timed; /* It notes how long each op takes, for runner_times, and is slower for that. */
} stage;

/* Where written bytes come from. A back end pulls them in order, in pieces of its own choice,
 * straight into place or into its pinned staging memory. */
typedef struct {
    status (*read)(void *context, uint64_t offset, void *out, size_t bytes, diag *d);
    void *context;
} byte_source;

/* A source over `bytes`, which outlive it. */
byte_source memory_source(const void *bytes);

/* Bytes on a device, and their place on the host. */
typedef struct {
    address at;
    void *host;
    uint64_t bytes;
} device_piece;

/* Each back end's device and runner begin with these. */
typedef struct {
    device_info info;
    uint32_t n_blocks;
    uint64_t taken_bytes;
    bool locked;
} device;

/* A stage that is bound to its device. The stage's program and addresses outlive it. */
typedef struct {
    device *device;
    stage stage;
    bool has_times; /* it is timed, and has run since runner_times */
} runner;

/* What a back end implements. Call the device_ and runner_ functions below instead, except for
 * the first group. */
struct backend {
    const char *name; /* "CPU", "CUDA", "Vulkan", "ROCm" */

    /* Planning. Pure: no driver is loaded, and only a stage's ops are read, not its addresses. */
    status (*supports)(const program *p, const op *o, diag *d); /* ERR_UNSUPPORTED says why not */
    uint64_t (*buffer_bytes)(const buffer *b);
    uint64_t (*workspace_bytes)(const device_info *info, const stage *s);

    void (*prepare)(void); /* optional: sets the environment, before any process loads the driver */

    /* Optional, where a machine may have several drivers. Chooses the nth best for what follows,
     * and gives its path; NULL if there is no such one, or if this process has loaded another. */
    const char *(*use_driver)(uint32_t n);

    /* Finds at most `capacity` devices. An error says why there are none, or why one is left
     * out; ERR_UNSUPPORTED, that the machine simply has no such GPU or driver. */
    status (*list)(device_info *found, uint32_t capacity, uint32_t *count, diag *d);
    status (*open)(const device_info *info, device **dev, diag *d);
    void (*close)(device *dev);
    status (*take)(device *dev, uint64_t bytes, diag *d); /* block number dev->n_blocks, zeroed */
    status (*free_bytes)(device *dev, uint64_t *bytes, diag *d); /* by the driver's own count */
    status (*copy)(device *dev, address to, address from, uint64_t bytes, diag *d);
    status (*upload)(device *dev, address to, byte_source from, uint64_t bytes, diag *d);
    status (*download)(device *dev, void *out, address from, uint64_t bytes, diag *d);
    status (*gather)(device *dev, const device_piece *pieces, size_t n, diag *d); /* optional */
    status (*wait)(device *dev, diag *d);

    status (*bind)(device *dev, const stage *s, runner **r, diag *d);
    void (*unbind)(runner *r);
    status (*write)(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d);
    status (*run)(runner *r, const step *s, diag *d);
    status (*times)(runner *r, double *op_ns, diag *d);

    /* Optional. Queues finding the leaders of up to LEADER_ROWS rows, and says where they go. */
    status (*find_leaders)(runner *r, address rows, uint32_t width, uint32_t n_rows, address *found,
                           diag *d);

    /* Optional, for caches and states that are not in the reference's order; see order.h. */
    void (*reorder)(const runner *r, const op *o, buffer_id id, const reordering *change);

    void *(*locate)(device *dev, address at); /* of those that can stand for the host */
    const link_functions *link;               /* optional; see link.h */
};

/* Every device of every back end in this build, the best first. "CPU" is always among them.
 * If a device is `wanted` by name, the drivers of other back ends are left alone. Each is asked
 * once, in a child process, so free memory is what it was then. For one thread at a time. */
uint32_t device_list(device_info found[MAX_DEVICES], const char *wanted);

bool device_same_card(const device_info *a, const device_info *b); /* false if that is unknown */

/* What kept GPUs off that list. The first logs it, and says whether anything was amiss; the second
 * gives it for the back end that a device's name belongs to, or NULL. */
bool device_log_troubles(void);
const char *device_why_absent(const char *name);

/* Every call below that reaches a GPU's driver is under the stall deadline (base/watchdog.h). */
MUST_USE status device_open(const device_info *info, device **dev, diag *d);
void device_close(device *dev); /* after its runners; frees its blocks; takes NULL too */

/* Puts calls that reach the driver by another way under the deadline too, until watch_end. */
watch device_watch(const device *dev);

/* Takes a block of zeroed memory that is really there. Blocks are numbered from 0 in order. */
MUST_USE status device_take(device *dev, uint64_t bytes, diag *d);

/* From now on device_take and runner_bind fail. */
void device_lock(device *dev);

MUST_USE status device_free_bytes(device *dev, uint64_t *bytes, diag *d);

/* Move bytes as the device has them, in order with the work that is queued. After either call, the
 * host's side is free again. */
MUST_USE status device_upload(device *dev, address to, byte_source from, uint64_t bytes, diag *d);
MUST_USE status device_download(device *dev, void *out, address from, uint64_t bytes, diag *d);

/* Downloads many pieces, in order, with as few waits as the back end can. */
MUST_USE status device_gather(device *dev, const device_piece *pieces, size_t n, diag *d);

/* Sleeps until all queued work is done. */
MUST_USE status device_wait(device *dev, diag *d);

/* Makes all that running the stage will need: kernels, launch sequences. */
MUST_USE status runner_bind(device *dev, const stage *s, runner **r, diag *d);
void runner_free(runner *r); /* takes NULL too */

/* Fills the first `rows` rows of a buffer from bytes in the file's layout; a matrix is written
 * whole. The source is not used after the call. */
MUST_USE status runner_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d);

/* Waits for queued work, and copies out the first `rows` rows of a BUFFER_ROWS or BUFFER_STATE. */
MUST_USE status runner_read(runner *r, buffer_id id, uint64_t rows, void *out, diag *d);

/* Likewise for one row of a BUFFER_ROWS. */
MUST_USE status runner_read_row(runner *r, buffer_id id, uint32_t row, float *out, diag *d);

/* Likewise for only the leaders of the first `rows` rows, where the back end can find them. */
static inline bool runner_finds_leaders(const runner *r) {
    return r->device->info.backend->find_leaders != NULL;
}

MUST_USE status runner_read_leaders(runner *r, buffer_id id, uint32_t rows, row_leaders *out,
                                    diag *d);

/* Queues only the step's page copies, for the stage's caches. */
MUST_USE status runner_copy_pages(runner *r, const step *s, diag *d);

/* Queues the step's page copies and then the stage's ops. The record may be reused on return. */
MUST_USE status runner_run(runner *r, const step *s, diag *d);

/* Waits for a runner that `has_times`, and gives the time of each of its ops in the last run. */
MUST_USE status runner_times(runner *r, double *op_ns, diag *d);

#endif

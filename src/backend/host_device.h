/* host_device.h: what the back ends that compute on the host have in common. Their memory is plain
 * pointers, and their work is done when a call returns. */
#ifndef KEEL_BACKEND_HOST_DEVICE_H
#define KEEL_BACKEND_HOST_DEVICE_H

#include "backend/device.h"

/* Their devices begin with this. */
typedef struct {
    device base;
    uint8_t *blocks[MAX_BLOCKS];
} host_device;

/* Calls `run` for each op of the stage that has rows in this step. */
void host_run_ops(runner *r, const step *s, void (*run)(const void *pass, const op *o),
                  const void *pass);

/* The entries of `backend` with the same names. */
MUST_USE status host_copy(device *dev, address to, address from, uint64_t bytes, diag *d);
MUST_USE status host_upload(device *dev, address to, byte_source from, uint64_t bytes, diag *d);
MUST_USE status host_download(device *dev, void *out, address from, uint64_t bytes, diag *d);
MUST_USE status host_wait(device *dev, diag *d);
MUST_USE status host_bind(device *dev, const stage *s, runner **r, diag *d);
void host_unbind(runner *r);
MUST_USE status host_write(runner *r, buffer_id id, uint64_t rows, byte_source from, diag *d);
MUST_USE status host_times(runner *r, double *op_ns, diag *d);
void *host_locate(device *dev, address at);

#define HOST_DEVICE_ENTRIES                                                                        \
    .copy = host_copy, .upload = host_upload, .download = host_download, .wait = host_wait,        \
    .bind = host_bind, .unbind = host_unbind, .write = host_write, .times = host_times,            \
    .locate = host_locate

#endif

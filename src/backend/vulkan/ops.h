/* ops.h: each op's launches. backend/scratch.h has their scratch and limits, but for attention. */
#ifndef KEEL_BACKEND_VULKAN_OPS_H
#define KEEL_BACKEND_VULKAN_OPS_H

#include "backend/vulkan/recorder.h"

typedef void op_recorder(recorder *r, const op *o);

op_recorder record_embed, record_gather, record_gate; /* rows.c */
op_recorder record_project, record_head_project;      /* project.c */
op_recorder record_experts, record_attention, record_recurrent;

MUST_USE status vulkan_attention_supported(const program *p, const op_attention *a, diag *d);
uint64_t vulkan_attention_bytes(const program *p, const op_attention *a);

#endif

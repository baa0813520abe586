/* layers.h: the sublayers that an architecture's file describes its model with. Each adds
 * f(norm(stream)) to the stream, and reads from the file whatever its arguments do not say. */
#ifndef KEEL_MODEL_LAYERS_H
#define KEEL_MODEL_LAYERS_H

#include "model/builder.h"

/* The two ends of a model, and the steps that all sublayers take (layers.c). */

void add_embedding(builder *b);
void add_head(builder *b);

/* Drops the rows that yield no logits. Call it once no later sublayer mixes rows. */
void add_gather(builder *b);

/* For models whose layers all mix rows: call it after each has, and it gathers in the last. */
void end_mixing(builder *b);

/* A projection of the stream, normed by the weight `norm`, still without its parts. */
op_project from_stream(builder *b, const char *norm);

/* Adds a part to `project`, and returns the new rows, called `name`, that it writes. */
buffer_id add_output(builder *b, op_project *project, const char *name, slice weight);

void add_project(builder *b, const op_project *project);
void add_gate(builder *b, buffer_id x, buffer_id gate);
void add_to_stream(builder *b, const char *weight, buffer_id in);

/* What add_embedding and add_head are for an MTP block (mtp.c). */

void add_mtp_input(builder *b);
void add_mtp_head(builder *b);

/* Attention (attention.c, latent_attention.c) */

typedef enum {
    QK_NORMS_NONE,
    QK_NORMS_BY_HEAD,
    QK_NORMS_IF_PRESENT, /* by head */
    QK_NORMS_WHOLE,      /* over all heads at once */
} qk_norms;

/* What the result is multiplied by the sigmoid of. */
typedef enum {
    OUTPUT_GATE_NONE,
    OUTPUT_GATE_IN_QUERY, /* each head of attn_q is followed by a gate for each value */
    OUTPUT_GATE_BY_HEAD,  /* attn_gate, if the file has it, gives one for each head */
} output_gate;

typedef struct {
    uint32_t key_size, value_size; /* of a head; their number may differ between layers */
    rope_settings rope;
    qk_norms norms;
    output_gate gate;
    uint32_t window;
    bool sinks;
} attention_shape;

/* Call these two outside the layers. The second also makes the usual RoPE table. */
attention_shape read_head_sizes(builder *b);
attention_shape read_attention_shape(builder *b, rope_pairing pairing);

/* Whether this layer has a window. Unless the file says otherwise, one layer in `period` has none:
 * the first of them or the last. */
bool layer_has_window(builder *b, uint32_t period, bool full_first);

void add_attention(builder *b, const attention_shape *shape);

typedef struct {
    uint32_t heads;
    uint32_t query_rank, latent_size;
    uint32_t plain_size, rotated_size, value_size; /* of a head */
    rope_settings rope;
    float scale; /* of the scores */
} latent_shape;

latent_shape read_latent_shape(builder *b); /* outside the layers */
void add_latent_attention(builder *b, const latent_shape *shape);

/* Recurrent layers (recurrent.c) */

/* In a hybrid with delta nets: whether this layer is one, and not attention. */
bool layer_is_delta_net(builder *b);

void add_delta_net(builder *b, bool tiled_heads);
void add_mamba2(builder *b);

/* Feed-forward layers (feed_forward.c, experts.c) */

typedef struct {
    const char *norm;
    project_finish activation;
    float limit;
} feed_forward_style;

static inline feed_forward_style swiglu_after(const char *norm) {
    return (feed_forward_style){.norm = norm, .activation = FINISH_SWIGLU};
}

void add_feed_forward(builder *b, feed_forward_style style);

/* Runs `project` with the weights `gate`, if its finish is gated, and `up`. Returns the result. */
buffer_id add_hidden(builder *b, op_project project, const char *gate, const char *up,
                     uint32_t hidden);

typedef enum {
    SHARED_EXPERT_IF_DECLARED,
    SHARED_EXPERT_PLAIN,
    SHARED_EXPERT_GATED,
} shared_expert;

typedef struct {
    feed_forward_style ffn; /* its limit is the shared expert's */
    float routed_limit;
    shared_expert shared;
    bool sigmoid, renormalise; /* unless the file says otherwise */
    bool optional_bias;        /* a sigmoid router may do without its bias for choosing experts */
} experts_style;

void add_experts(builder *b, experts_style style);

/* For models that begin with dense layers: whichever of the two this layer has the tensors of. */
void add_experts_or_feed_forward(builder *b, experts_style style);

/* The architectures, one file each. */

void describe_llama(builder *b);
void describe_qwen2(builder *b);
void describe_qwen3(builder *b);
void describe_qwen3moe(builder *b);
void describe_qwen3next(builder *b);
void describe_qwen35(builder *b);
void describe_qwen35moe(builder *b);
void describe_gpt_oss(builder *b);
void describe_minimax_m2(builder *b);
void describe_step35(builder *b);
void describe_glm4moe(builder *b);
void describe_deepseek2(builder *b);
void describe_nemotron_h(builder *b);

/* A whole model whose layers are all alike: attention, then a SwiGLU feed-forward. */
void add_dense_model(builder *b, const attention_shape *shape);

#endif

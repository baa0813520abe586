/* Nemotron-H and Nemotron 3. Each block is one sublayer: Mamba-2, attention or feed-forward.
 * There is no RoPE, although files have keys for it. */
#include "model/layers.h"

static bool is_feed_forward(builder *b) {
    return key_count_or_zero(b, "feed_forward_length", MAX_DIMENSION) > 0;
}

static uint32_t last_mixing_layer(builder *b) {
    uint32_t last = 0;
    while (next_layer(b)) {
        if (!is_feed_forward(b))
            last = b->layer;
    }
    return last;
}

/* Two sublayers in one block. */
static void add_mtp_block(builder *b, const attention_shape *attention, experts_style experts) {
    add_attention(b, attention);
    add_gather(b);
    experts.ffn.norm = "post_attention_norm";
    add_experts_or_feed_forward(b, experts);
}

void describe_nemotron_h(builder *b) {
    attention_shape attention = read_head_sizes(b);
    experts_style experts = {.ffn = {.norm = "attn_norm", .activation = FINISH_RELU_SQUARED},
                             .shared = SHARED_EXPERT_PLAIN,
                             .sigmoid = true};
    uint32_t last_mixing = last_mixing_layer(b);

    add_embedding(b);
    while (next_layer(b)) {
        if (b->mtp)
            add_mtp_block(b, &attention, experts);
        else if (is_feed_forward(b))
            add_experts_or_feed_forward(b, experts);
        else if (key_count_or_zero(b, "attention.head_count_kv", MAX_HEADS) > 0)
            add_attention(b, &attention);
        else
            add_mamba2(b);
        if (b->layer == last_mixing && !b->mtp)
            add_gather(b);
    }
    add_head(b);
}

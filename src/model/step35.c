/* Step-3.5-Flash: three layers in four have a window, with more heads and a RoPE of their own. */
#include "model/layers.h"

void describe_step35(builder *b) {
    attention_shape full = read_head_sizes(b);
    full.norms = QK_NORMS_IF_PRESENT;
    full.gate = OUTPUT_GATE_BY_HEAD;

    /* Full layers rotate half as much as the file says, and they alone are scaled. */
    uint32_t rotated = read_rotated_dimensions(b, full.key_size);
    rope_style rope = {.pairing = ROPE_HALF, .dimensions = rotated / 2, .divisors = rotated / 2};
    full.rope = add_rope(b, rope);

    attention_shape windowed = full;
    windowed.window = key_count(b, "attention.sliding_window", REQUIRED, MAX_DIMENSION);
    rope.dimensions = key_count(b, "rope.dimension_count_swa", rotated, full.key_size);
    rope.base = key_real(b, "rope.freq_base_swa", 10000);
    rope.for_window = rope.unscaled = true;
    windowed.rope = add_rope(b, rope);

    experts_style experts = {.ffn = swiglu_after("ffn_norm"),
                             .shared = SHARED_EXPERT_PLAIN,
                             .sigmoid = true,
                             .renormalise = true,
                             .optional_bias = true};

    b->hidden_before_norm = true;
    add_embedding(b);
    while (next_layer(b)) {
        add_attention(b, layer_has_window(b, 4, true) ? &windowed : &full);
        end_mixing(b);
        experts.ffn.limit = (float)key_real_or_zero(b, "swiglu_clamp_shexp");
        experts.routed_limit = (float)key_real_or_zero(b, "swiglu_clamp_exp");
        add_experts_or_feed_forward(b, experts);
    }
    add_head(b);
}

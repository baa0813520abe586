// What all matrix products share: their arguments, and what becomes of a result.

ARGUMENTS(product_args);

#include "input.glsl"
#include "weights.glsl"

uint count_pairs() {
    return COUNT_OF(a) * a.fan;
}

uint result_kind() {
    return a.result & ~RESULT_STEEP;
}

bool is_gated() {
    return result_kind() == RESULT_GATED;
}

uint stack_groups() {
    return a.matrices * a.rows * (a.width / GROUP);
}

float gated_activation(float gate, float up) {
    up = clamp(up, -a.limit, a.limit);
    if ((a.result & RESULT_STEEP) == 0)
        return min(silu(gate), a.limit) * up;
    gate = min(gate, a.limit);
    return gate * sigmoid(1.702 * gate) * (up + 1);
}

// What a result needs from memory. Apart, so that it can be asked for before the weights.
struct result_terms {
    vec2 biases;
    float old;
};

result_terms load_terms(uint matrix, uint pair, uint row) {
    uint at = matrix * a.rows + row;
    bool updates = result_kind() == RESULT_ADD || result_kind() == RESULT_GATED_OUT;
    return result_terms(vec2(optional_value(a.bias, at), optional_value(a.second_bias, at)),
                        updates ? out_floats(a.y).at[pair * a.rows + row] : 0);
}

// `products` are the weights', and if it is gated the second weights'.
void store_result(uint pair, uint row, vec2 products, result_terms terms) {
    float y = products.x + terms.biases.x;
    uint kind = result_kind();
    if (kind == RESULT_ADD)
        y += terms.old;
    else if (kind == RESULT_RELU_SQUARED)
        y = y > 0 ? y * y : 0;
    else if (kind == RESULT_GATED)
        y = gated_activation(y, products.y + terms.biases.y);
    else if (kind == RESULT_GATED_OUT)
        y = gated_activation(terms.old, y);
    out_floats(a.y).at[pair * a.rows + row] = y;
}

void put_result(uint matrix, uint pair, uint row, vec2 products) {
    store_result(pair, row, products, load_terms(matrix, pair, row));
}

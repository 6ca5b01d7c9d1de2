// What the operations are made of: elementwise functions, normalisation and linear layers, with their gradients.
#pragma once
#include <cmath>

#include "call.hpp"

// To within 3e-6 of the value. Arguments are kept within 60, which no softmax or tanh can tell.
inline Vec exponential(Vec x) {
    typedef int32_t Whole __attribute__((vector_size(4 * LANES)));
    const Vec reach = Vec{} + 60;
    x = x < -reach ? -reach : x;
    x = x > reach ? reach : x;
    const Whole biased = __builtin_convertvector(x * 1.442695041f + 127.5f, Whole);
    const Vec r = x - __builtin_convertvector(biased - 127, Vec) * 0.6931471806f;
    const Vec series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    return (Vec)(biased << 23) * series;
}

inline Vec squashed(Vec x) { return 1 - 2 / (exponential(2 * x) + 1); }

inline float sum(Vec values) {
#ifdef __AVX512F__
    return _mm512_reduce_add_ps(values);
#else
    float total = 0;
    for (int lane = 0; lane < LANES; lane++) total += values[lane];
    return total;
#endif
}

inline float dot(const float* a, const float* b, int count) {
    Vec total{};
    for (int at = 0; at < count; at += LANES) total += load(a + at, count - at) * load(b + at, count - at);
    return sum(total);
}

inline float sum(const float* values, int count) {
    Vec total{};
    for (int at = 0; at < count; at += LANES) total += load(values + at, count - at);
    return sum(total);
}

inline void add(float* total, const float* values, int count) {
    for (int at = 0; at < count; at += LANES)
        store(total + at, load(total + at, count - at) + load(values + at, count - at), count - at);
}

inline Vec rectified(Vec sums) { return sums < 0 ? 0 : sums; }

inline void add_rows(float* __restrict total, const Matrix& values) {
    for (int at = 0; at < values.columns; at += LANES) {
        const int count = values.columns - at;
        Vec sums = load(total + at, count);
        for (int row = 0; row < values.rows; row++) sums += load(values[row] + at, count);
        store(total + at, sums, count);
    }
}

// These three take matrices without gaps between their rows.
inline const Matrix& rectify(const Matrix& out, const Matrix& in) {
    float *to = out.data, *from = in.data;
    const size_t count = size_t(in.rows) * in.columns;
#pragma omp simd
    for (size_t i = 0; i < count; i++) to[i] = from[i] < 0 ? 0 : from[i];
    return out;
}

inline const Matrix& where_positive(const Matrix& out, const Matrix& gradient, const Matrix& values) {
    float *to = out.data, *from = gradient.data, *signs = values.data;
    const size_t count = size_t(values.rows) * values.columns;
    for (size_t at = 0; at < count; at += LANES) {
        const int lanes = std::min<size_t>(LANES, count - at);
        store(to + at, load(signs + at, lanes) > 0 ? load(from + at, lanes) : Vec{}, lanes);
    }
    return out;
}

inline const Matrix& keep_where_positive(const Matrix& gradient, const Matrix& values) {
    return where_positive(gradient, gradient, values);
}

// Each group of images adds to a matrix of its own, and these are summed in order, whatever the threads.
template <class AddGroup>
Matrix sum_over_groups(const Call& call, int images, int rows, int columns, AddGroup add_group) {
    constexpr int GROUP = 8;
    const Matrix groups(parts_of(images, GROUP), rows * columns, LANES);
    call.share_rows(images, GROUP, [&](int first, int count) {
        add_group(Matrix(groups[first / GROUP], rows, columns).fill(0), first, first + count);
    });
    for (int group = 1; group < groups.rows; group++) add(groups.data, groups[group], groups.columns);
    return groups.some_rows(0, 1).reshaped(columns);
}

// Layer normalisation without a gain, in place. `scales` has one for each row.
struct Normalised {
    Matrix values;
    float* scales;

    void forward() const {
        const int count = values.columns;
        for (int row = 0; row < values.rows; row++) {
            float* x = values[row];
            const float centre = sum(x, count) / count;
            for (int i = 0; i < count; i++) x[i] -= centre;
        }
        for (int row = 0; row < values.rows; row++)
            scales[row] = 1 / std::sqrt(dot(values[row], values[row], count) / count + 1e-5f);
        for (int row = 0; row < values.rows; row++) {
            float *x = values[row], scale = scales[row];
            for (int i = 0; i < count; i++) x[i] *= scale;
        }
    }

    void backward(const Matrix& gradient) const {
        const int count = values.columns;
        for (int row = 0; row < values.rows; row++) {
            float *g = gradient[row], *x = values[row];
            const float centre = sum(g, count) / count, slope = dot(g, x, count) / count, scale = scales[row];
#pragma omp simd
            for (int i = 0; i < count; i++) g[i] = scale * (g[i] - centre - slope * x[i]);
        }
    }
};

inline Matrix repeated_row(float* values, int columns) {
    Matrix row(values, 1, columns);
    row.stride = 0;
    return row;
}

// Weights packed for the right side of a product, and the bias if there is one. Threads can share it.
struct Factor {
    Matrix words, bias;

    void multiply(const Matrix& out, const Matrix& left) const { multiply_along(out, bias, packed_along(left), words); }
    void multiply_onto(const Matrix& out, const Matrix& left) const {
        multiply_along(out, out, packed_along(left), words);
    }
    Matrix times(const Matrix& left) const {
        const Matrix out(left.rows, bias.columns);
        multiply(out, left);
        return out;
    }
};

// A linear layer's weights, or their gradient. `bias` may be null.
struct Dense {
    enum Layout { INPUTS_FIRST, OUTPUTS_FIRST };
    Matrix weight;
    float* bias;
    Layout layout;

    int inputs() const { return layout == INPUTS_FIRST ? weight.rows : weight.columns; }
    int outputs() const { return layout == INPUTS_FIRST ? weight.columns : weight.rows; }
    Matrix packed(Layout wanted) const {
        return wanted == layout ? packed_across(weight) : transposed(packed_along(weight));
    }
    Factor forward_factor() const { return {packed(INPUTS_FIRST), repeated_row(bias, outputs())}; }
    // From the outputs' gradient to the inputs'.
    Factor backward_factor() const { return {packed(OUTPUTS_FIRST), repeated_row(nullptr, inputs())}; }

    // For a few rows, copying the weights into a better layout would cost more than the product.
    void forward_once(const Matrix& out, const Matrix& x) const {
        const bool as_it_lies = !REDUCED && x.rows <= 6 && layout == INPUTS_FIRST && outputs() % LANES == 0;
        (as_it_lies ? Factor{weight, repeated_row(bias, outputs())} : forward_factor()).multiply(out, x);
    }

    // For fewer rows than inputs, transposing the two gradients costs less than transposing the weights.
    Matrix backward_once(const Matrix& dy) const {
        if (layout == OUTPUTS_FIRST || dy.rows > inputs() || dy.rows < LANES) return backward_factor().times(dy);
        const Matrix flipped = room_for_words(inputs(), dy.rows), dx(dy.rows, inputs());
        multiply_along(flipped, {}, packed_along(weight), transposed(packed_along(dy)));
        dx.assign(transposed(flipped));
        return dx;
    }

    // For a gradient: from the layer's inputs and the gradient of its outputs.
    void learn(const Matrix& x, const Matrix& dy) const {
        outer_product({}, x, dy);
        std::fill_n(bias, outputs(), 0.f);
        add_rows(bias, dy);
    }
    void learn_more(const Matrix& x, const Matrix& dy) const { outer_product(weight, x, dy); }
    void outer_product(const Matrix& start, const Matrix& x, const Matrix& dy) const {
        const Matrix &left = layout == INPUTS_FIRST ? x : dy, &right = layout == INPUTS_FIRST ? dy : x;
        multiply_across(weight, start, packed_across(left), packed_across(right));
    }
};

// The layers of networks/mlp.py and the step of networks/optimiser.py, with their gradients written out.
#pragma once
#include <cmath>

#include "matrix.hpp"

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

inline float mean(const Matrix& values) {
    float total = 0;
    for (int row = 0; row < values.rows; row++) total += sum(values[row], values.columns);
    return total / values.rows / values.columns;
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

// These two take matrices without gaps between their rows.
inline const Matrix& rectify(const Matrix& out, const Matrix& in) {
    float *to = out.data, *from = in.data;
    const size_t count = size_t(in.rows) * in.columns;
#pragma omp simd
    for (size_t i = 0; i < count; i++) to[i] = from[i] < 0 ? 0 : from[i];
    return out;
}

inline const Matrix& keep_where_positive(const Matrix& gradient, const Matrix& values) {
    float *to = gradient.data, *from = values.data;
    const size_t count = size_t(values.rows) * values.columns;
#pragma omp simd
    for (size_t i = 0; i < count; i++) to[i] = from[i] > 0 ? to[i] : 0;
    return gradient;
}

// Layer normalisation without a gain, in place.
struct Normalised {
    Matrix values;
    std::vector<float> scales;

    Normalised() = default;
    explicit Normalised(const Matrix& raw) : values(raw), scales(raw.rows) {
        const int count = raw.columns;
        for (int row = 0; row < raw.rows; row++) {
            float* x = raw[row];
            const float centre = sum(x, count) / count;
            for (int i = 0; i < count; i++) x[i] -= centre;
        }
        for (int row = 0; row < raw.rows; row++)
            scales[row] = 1 / std::sqrt(dot(raw[row], raw[row], count) / count + 1e-5f);
        for (int row = 0; row < raw.rows; row++) {
            float *x = raw[row], scale = scales[row];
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

// A place in a network's flat weights, and the same place in its gradient if it is learning.
struct Parameters {
    float *weights, *gradient;

    Parameters take(int count) {
        const Parameters taken = *this;
        weights += count, gradient += gradient ? count : 0;
        return taken;
    }
    Parameters after(int count) const { return {weights + count, gradient ? gradient + count : nullptr}; }
};

struct Dense {
    enum Layout { INPUTS_FIRST, OUTPUTS_FIRST };
    Parameters weight, bias;
    int inputs, outputs;
    Layout layout;
    Matrix packed[2] = {};

    // A torch.nn.Linear, from its place in the weights.
    static Dense linear(Parameters& rest, int inputs, int outputs) {
        return {rest.take(inputs * outputs), rest.take(outputs), inputs, outputs, OUTPUTS_FIRST};
    }

    Matrix as_stored(float* values) const {
        return layout == INPUTS_FIRST ? Matrix(values, inputs, outputs) : Matrix(values, outputs, inputs);
    }
    const Matrix& factor(Layout wanted) {
        const Matrix stored = as_stored(weight.weights);
        if (!packed[wanted].data)
            packed[wanted] = wanted == layout ? packed_across(stored) : transposed(packed_along(stored));
        return packed[wanted];
    }
    Matrix start() const {
        Matrix row(bias.weights, 1, outputs);
        row.stride = 0;
        return row;
    }

    Matrix forward(const Matrix& x) {
        Matrix y(x.rows, outputs);
        multiply_along(y, start(), packed_along(x), factor(INPUTS_FIRST));
        return y;
    }
    // From the outputs' gradient to the inputs', added to `total` if there is one.
    Matrix backward(const Matrix& dy, const Matrix& total = {}) {
        const Matrix dx = total.data ? total : Matrix(dy.rows, inputs);
        multiply_along(dx, total, packed_along(dy), factor(OUTPUTS_FIRST));
        return dx;
    }
    void learn(const Matrix& x, const Matrix& dy) const {
        if (!weight.gradient) return;
        const Matrix gradient = as_stored(weight.gradient), &first = layout == INPUTS_FIRST ? x : dy;
        multiply_across(gradient, gradient, packed_across(first), packed_across(layout == INPUTS_FIRST ? dy : x));
        if (bias.gradient) add_rows(bias.gradient, dy);
    }
};

// One member of an MLP with layer normalisation. `backward` belongs to the latest `forward`.
struct Perceptron {
    std::vector<Dense> layers;
    std::vector<Matrix> inputs;
    std::vector<Normalised> normalised;

    Perceptron(Parameters rest, const std::vector<int>& sizes, int member = 0, int members = 1) {
        for (size_t i = 0; i + 1 < sizes.size(); i++) {
            const int in = sizes[i], out = sizes[i + 1];
            const Parameters weight = rest.take(members * in * out), bias = rest.take(members * out);
            layers.push_back({weight.after(member * in * out), bias.after(member * out), in, out, Dense::INPUTS_FIRST});
        }
    }

    Matrix forward(const Matrix& x) {
        inputs = {x}, normalised.clear();
        for (size_t i = 0; i + 1 < layers.size(); i++) {
            normalised.emplace_back(layers[i].forward(inputs[i]));
            inputs.push_back(rectify(Matrix(x.rows, layers[i].outputs), normalised[i].values));
        }
        return layers.back().forward(inputs.back());
    }

    // Adds to `total` the gradient of as many inputs as it has columns, from input `first` on.
    void backward(Matrix gradient, const Matrix& total = {}, int first = 0) {
        for (size_t i = layers.size() - 1; i > 0; i--) {
            layers[i].learn(inputs[i], gradient);
            gradient = layers[i].backward(gradient);
            normalised[i - 1].backward(keep_where_positive(gradient, normalised[i - 1].values));
        }
        const Dense& entry = layers[0];
        entry.learn(inputs[0], gradient);
        if (total.data)
            Dense{entry.weight.after(first * entry.outputs), {}, total.columns, entry.outputs, entry.layout}.backward(
                gradient, total);
    }
};

// The tensors of a Trained network, and of its MomentumCopy if it has one.
struct Network {
    float *weights, *gradient, *mean, *variance, *steps, *rate, *slow;
    int32_t size;
    float tau;

    Parameters learning() const { return {weights, gradient}; }
    Parameters fixed() const { return {weights, nullptr}; }
    Parameters following() const { return {slow, nullptr}; }

    // Adam, which leaves the gradient at zero. The copy follows in the same pass over memory.
    void descend(bool follow) const {
        const double step = ++*steps;
        const float pace = *rate / (1 - std::pow(0.9, step)), unbias = 1 / std::sqrt(1 - std::pow(0.999, step));
        float *w = weights, *g = gradient, *m = mean, *v = variance, *s = slow, share = tau;
        for (int from = 0; from < size; from += 1024) {
            const int to = std::min(from + 1024, size);
#pragma omp simd
            for (int i = from; i < to; i++) {
                m[i] += 0.1f * (g[i] - m[i]);
                v[i] += 0.001f * (g[i] * g[i] - v[i]);
                w[i] -= pace * m[i] / (std::sqrt(v[i]) * unbias + 1e-8f);
                g[i] = 0;
            }
            if (follow && s)
#pragma omp simd
                for (int i = from; i < to; i++) s[i] += share * (w[i] - s[i]);
        }
    }
};

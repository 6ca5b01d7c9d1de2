// A trunk's linear layer, from a deep encoder's many features to a few. Once that has learnt a little, most of its
// features are zero, and those are skipped. `projection` in networks/mlp.py defines it.
#pragma once
#include "layers.hpp"

namespace trunk {
constexpr int MOST_OUTPUTS = 50, VECTORS = (MOST_OUTPUTS + LANES - 1) / LANES, WIDTH = VECTORS * LANES;
// Features that one word has a bit for, that share the cache with their weights, and that one thread takes.
constexpr int WORD = 32, BLOCK = 512, JOB = 2048;

inline uint32_t nonzero_bits(const float* values) {
    uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
    for (int i = 0; i < WORD; i++) bits |= uint32_t(values[i] != 0) << i;
    return bits;
}

template <class Work>
[[gnu::always_inline]] inline void each_nonzero(const Matrix& block, int row, Work work) {
    const float *const values = block[row], *const soon = block[std::min(row + 2, block.rows - 1)];
    for (int at = 0; at < block.columns; at += 2 * WORD) {
        for (int line = 0; line < 2 * WORD; line += 16) __builtin_prefetch(soon + at + line);
        uint64_t bits = nonzero_bits(values + at);
        if (at + WORD < block.columns) bits |= uint64_t(nonzero_bits(values + at + WORD)) << WORD;
        for (; bits; bits &= bits - 1) work(at + __builtin_ctzll(bits));
    }
}

// Going by its first rows. If not, a plain product is quicker.
inline bool mostly_zero(const Matrix& block) {
    const int rows = std::min(block.rows, 2);
    int nonzero = 0;
    for (int row = 0; row < rows; row++) each_nonzero(block, row, [&](int) { nonzero++; });
    return 5 * nonzero < 2 * rows * block.columns;
}

// With zeros after each row, up to WIDTH.
inline Matrix widened(const Matrix& narrow) {
    const Matrix wide = Matrix(narrow.rows, WIDTH).fill(0);
    wide.some_columns(0, narrow.columns).assign(narrow);
    return wide;
}

inline void add_product(const Matrix& sums, const Matrix& block, const Matrix& weights) {
    if (!mostly_zero(block)) return multiply_along(sums, sums, block, weights);
    for (int row = 0; row < block.rows; row++) {
        Vec total[VECTORS];
        for (int v = 0; v < VECTORS; v++) total[v] = load(sums[row] + v * LANES);
        each_nonzero(block, row, [&, values = block[row], all = weights.data, stride = weights.stride](int at) {
#pragma GCC unroll 13
            for (int v = 0; v < VECTORS; v++) total[v] += values[at] * load(all + at * stride + v * LANES);
        });
        for (int v = 0; v < VECTORS; v++) store(sums[row] + v * LANES, total[v]);
    }
}

inline void weights_gradient(const Matrix& dweights, const Matrix& block, const Matrix& dsums) {
    if (!mostly_zero(block)) {
        const Matrix together = room_for_words(block.rows, block.columns);
        together.assign(block);
        return multiply_across(dweights, {}, dsums.some_columns(0, dweights.rows), together);
    }
    const Matrix gradient = Matrix(block.columns, WIDTH).fill(0);
    for (int row = 0; row < block.rows; row++) {
        Vec slopes[VECTORS];
        for (int v = 0; v < VECTORS; v++) slopes[v] = load(dsums[row] + v * LANES);
        each_nonzero(block, row, [&, values = block[row], all = gradient.data](int at) {
            float* const to = all + at * WIDTH;
            const float value = values[at];
#pragma GCC unroll 13
            for (int v = 0; v < VECTORS; v++) store(to + v * LANES, load(to + v * LANES) + value * slopes[v]);
        });
    }
    dweights.assign(transposed(gradient));
}

struct Factors {
    const Matrix features, weights;

    explicit Factors(Call& call)
        : features(call.take({ANY, ANY}).matrix()), weights(call.take({ANY, features.columns}).matrix()) {
        require(features.columns % WORD == 0 && weights.rows <= MOST_OUTPUTS, "its sizes are not those of a trunk");
    }
};

// Calls `work(left, width)` for each block of these features.
template <class Work>
void in_blocks(int first, int count, Work work) {
    for (int left = first; left < first + count; left += BLOCK) work(left, std::min(BLOCK, first + count - left));
}
}  // namespace trunk

// Each job gives its own part of the sums.
OPERATION(projection) {
    using namespace trunk;
    const Factors given(call);
    const Matrix &features = given.features, &weights = given.weights;
    const Matrix parts = call.take({parts_of(features.columns, JOB), features.rows, weights.rows}).matrix(2);
    call.share_rows(features.columns, JOB, [&](int first, int count) {
        const Matrix sums = Matrix(features.rows, WIDTH).fill(0), padded = Matrix(WIDTH, BLOCK, 16).fill(0);
        in_blocks(first, count, [&](int left, int width) {
            padded.block(0, weights.rows, 0, width).assign(weights.some_columns(left, width));
            add_product(sums, features.some_columns(left, width), transposed(padded.some_columns(0, width)));
        });
        parts.some_rows(first / JOB * features.rows, features.rows).assign(sums);
    });
}

OPERATION(projection_backward) {
    using namespace trunk;
    const Factors given(call);
    const Matrix &features = given.features, &weights = given.weights;
    const Matrix dsums = call.take({features.rows, weights.rows}).matrix(), wide_dsums = widened(dsums);
    const Tensor dfeatures = call.optional({features.rows, features.columns});
    const Tensor dweights = call.optional({weights.rows, weights.columns});
    call.share_rows(features.columns, JOB, [&](int first, int count) {
        in_blocks(first, count, [&](int left, int width) {
            if (dweights)
                weights_gradient(dweights.matrix().some_columns(left, width), features.some_columns(left, width),
                                 wide_dsums);
            // A few rows at a time, so that they are written in long runs.
            for (int top = 0; dfeatures && top < features.rows; top += 6) {
                const int rows = std::min(6, features.rows - top);
                multiply_along(dfeatures.matrix().block(top, rows, left, width), {}, dsums.some_rows(top, rows),
                               weights.some_columns(left, width));
            }
        });
    });
}

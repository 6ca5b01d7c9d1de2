// `adam` and `rotated_adam` of networks/, and `polyak` of encoders/momentum.py, on any number of tensors.
#pragma once
#include <array>
#include <cmath>

#include "call.hpp"

// Takes all that is left of the tensors, N equally long ones at a time, and works through them in pieces.
template <int N, class Step>
void for_all_pieces(Call& call, Step step) {
    constexpr int PIECE = 8192;
    struct Piece {
        std::array<float*, N> starts;
        int size;
    };
    // An ensemble's tensor holds member after member. Its halves go to the threads that compute with them.
    std::vector<Piece> pieces, second_halves;
    while (call.tensors_left()) {
        std::array<float*, N> starts;
        int size = ANY;
        for (float*& start : starts) {
            const Tensor tensor = call.take({size});
            start = tensor.floats(), size = tensor[0];
        }
        const int length = rounded_up(parts_of(size, parts_of(size, PIECE)), 16);
        for (int from = 0; from < size; from += length) {
            Piece piece{starts, std::min(length, size - from)};
            for (float*& start : piece.starts) start += from;
            (2 * from < size ? pieces : second_halves).push_back(piece);
        }
    }
    pieces.insert(pieces.end(), second_halves.begin(), second_halves.end());
    call.share(pieces.size(), [&](int job) { step(pieces[job].starts, pieces[job].size); });
}

struct AdamStep {
    float pace, unbias, mean_share, variance_share, floor;

    AdamStep(Call& call, int steps_to_add) {
        const double beta1 = call.number(), beta2 = call.number(), epsilon = call.number();
        const double step = *call.take({}).floats() += steps_to_add, rate = *call.take({}).floats();
        pace = rate / (1 - std::pow(beta1, step)), unbias = 1 / std::sqrt(1 - std::pow(beta2, step));
        mean_share = 1 - beta1, variance_share = 1 - beta2, floor = epsilon;
    }

    // Moves the moments, and returns how far the weight is to fall.
    float operator()(float gradient, float& mean, float& variance) const {
        mean += mean_share * (gradient - mean);
        variance += variance_share * (gradient * gradient - variance);
        return pace * mean / (std::sqrt(variance) * unbias + floor);
    }
};

OPERATION(adam) {
    const AdamStep step(call, 1);
    for_all_pieces<4>(call, [&](std::array<float*, 4> tensors, int size) {
        float *weights = tensors[0], *gradient = tensors[1], *mean = tensors[2], *variance = tensors[3];
        const AdamStep fall = step;
#pragma omp simd
        for (int i = 0; i < size; i++) weights[i] -= fall(gradient[i], mean[i], variance[i]);
    });
}

// One matrix of weights. Either of the axes may be empty, but not both.
struct Rotated {
    Matrix weights, gradient, mean, variance, row_axes, column_axes;

    void move(const AdamStep fall) const {
        const Matrix values(weights.rows, weights.columns);
        const bool by_rows = row_axes.data, by_columns = column_axes.data;
        // In float32 a packed factor can be the matrix itself, so no product may write to the one that it reads.
        const Matrix halfway = by_rows && by_columns ? Matrix(weights.rows, weights.columns) : values;
        if (by_rows) multiply_across(halfway, {}, packed_across(row_axes), packed_across(gradient));
        if (by_columns)
            multiply_along(values, {}, packed_along(by_rows ? halfway : gradient), packed_across(column_axes));
        float *value = values.data, *means = mean.data, *variances = variance.data;
        const int size = weights.rows * weights.columns;
#pragma omp simd
        for (int i = 0; i < size; i++) value[i] = -fall(value[i], means[i], variances[i]);
        if (by_rows)
            multiply_along(by_columns ? halfway : weights, by_columns ? Matrix() : weights, packed_along(row_axes),
                           packed_across(values));
        if (by_columns) multiply_along(weights, weights, packed_along(halfway), transposed(packed_along(column_axes)));
    }
};

OPERATION(rotated_adam) {
    const AdamStep step(call, 0);
    std::vector<Rotated> matrices;
    while (call.tensors_left()) {
        const Tensor weights = call.take({ANY, ANY, ANY});
        const int members = weights[0], rows = weights[1], columns = weights[2];
        const Tensor gradient = call.take({members, rows, columns}), mean = call.take({members, rows, columns}),
                     variance = call.take({members, rows, columns}), row_axes = call.optional({members, rows, rows}),
                     column_axes = call.optional({members, columns, columns});
        require(row_axes || column_axes, "a matrix needs axes for one of its sides");
        for (int member = 0; member < members; member++) {
            auto own = [&](const Tensor& all) { return all ? all.matrix(2).some_rows(member * all[1], all[1]) : Matrix(); };
            matrices.push_back({own(weights), own(gradient), own(mean), own(variance), own(row_axes), own(column_axes)});
        }
    }
    call.share(matrices.size(), [&](int job) { matrices[job].move(step); });
}

OPERATION(polyak) {
    const float tau = call.number();
    for_all_pieces<2>(call, [=](std::array<float*, 2> tensors, int size) {
        float *target = tensors[0], *source = tensors[1];
#pragma omp simd
        for (int i = 0; i < size; i++) target[i] = source[i] - (1 - tau) * (source[i] - target[i]);
    });
}

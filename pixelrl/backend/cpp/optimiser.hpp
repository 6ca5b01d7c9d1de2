// `adam` of networks/optimiser.py and `polyak` of encoders/momentum.py, on any number of flattened tensors.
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

OPERATION(adam) {
    const double beta1 = call.number(), beta2 = call.number(), epsilon = call.number();
    const double step = ++*call.take({}).floats(), rate = *call.take({}).floats();
    const float pace = rate / (1 - std::pow(beta1, step)), unbias = 1 / std::sqrt(1 - std::pow(beta2, step));
    const float mean_share = 1 - beta1, variance_share = 1 - beta2, floor = epsilon;
    for_all_pieces<4>(call, [=](std::array<float*, 4> tensors, int size) {
        float *weights = tensors[0], *gradient = tensors[1], *mean = tensors[2], *variance = tensors[3];
#pragma omp simd
        for (int i = 0; i < size; i++) {
            mean[i] += mean_share * (gradient[i] - mean[i]);
            variance[i] += variance_share * (gradient[i] * gradient[i] - variance[i]);
            weights[i] -= pace * mean[i] / (std::sqrt(variance[i]) * unbias + floor);
        }
    });
}

OPERATION(polyak) {
    const float tau = call.number();
    for_all_pieces<2>(call, [=](std::array<float*, 2> tensors, int size) {
        float *target = tensors[0], *source = tensors[1];
#pragma omp simd
        for (int i = 0; i < size; i++) target[i] = source[i] - (1 - tau) * (source[i] - target[i]);
    });
}

// The deep encoder's passes in float32. The later three convolutions are Winograd's F(4x4, 3x3), which makes a
// quarter of the multiplications (Lavin and Gray, 2016). twins/deep_encoder.py transforms their kernels.
#pragma once
#include <array>

#include "deep_pass.hpp"

namespace deep {
// A tile of outputs comes from SPAN x SPAN inputs, through one product of channels at each of as many points.
constexpr int TILE = 4, SPAN = 6, POINTS = SPAN * SPAN, TILES_AT_ONCE = 51;
using Tile = std::array<Vec, TILE>;
using Span = std::array<Vec, SPAN>;

constexpr auto to_points = [](const Span& x) {
    const Vec a = x[4] - 4 * x[2], b = x[3] - 4 * x[1], c = x[4] - x[2], d = x[3] - x[1];
    return Span{4 * x[0] - 5 * x[2] + x[4], a + b, a - b, c + 2 * d, c - 2 * d, 4 * x[1] - 5 * x[3] + x[5]};
};
constexpr auto to_points_backward = [](const Span& x) {
    const Vec a = x[1] + x[2], b = x[1] - x[2], c = x[3] + x[4], d = x[3] - x[4];
    return Span{4 * x[0], 4 * (x[5] - b) - 2 * d, -5 * x[0] - 4 * a - c, b + 2 * d - 5 * x[5], x[0] + a + c, x[5]};
};
constexpr auto from_points = [](const Span& x) {
    const Vec a = x[1] + x[2], b = x[1] - x[2], c = x[3] + x[4], d = x[3] - x[4];
    return Tile{x[0] + a + c, b + 2 * d, a + 4 * c, b + 8 * d + x[5]};
};
constexpr auto from_points_backward = [](const Tile& x) {
    const Vec a = x[0] + x[2], b = x[1] + x[3], c = x[0] + 4 * x[2], d = x[1] + 4 * x[3];
    return Span{x[0], a + b, a - b, c + 2 * d, c - 2 * d, x[3]};
};

// Transforms a square along its rows and then down its columns.
template <int IN, int OUT, class Transform, class Read, class Write>
[[gnu::always_inline]] inline void both_ways(Transform transform, Read read, Write write) {
    std::array<Vec, OUT> rows[IN];
    std::array<Vec, IN> line;
#pragma GCC unroll 6
    for (int y = 0; y < IN; y++) {
#pragma GCC unroll 6
        for (int x = 0; x < IN; x++) line[x] = read(y, x);
        rows[y] = transform(line);
    }
#pragma GCC unroll 6
    for (int x = 0; x < OUT; x++) {
#pragma GCC unroll 6
        for (int y = 0; y < IN; y++) line[y] = rows[y][x];
        const auto column = transform(line);
#pragma GCC unroll 6
        for (int y = 0; y < OUT; y++) write(y, x, column[y]);
    }
}

// One vector of channels of a square of maps, from a tile's corner. Past the edge, reads give 0 and writes are lost.
template <bool AT_EDGE>
struct Corner {
    float* values;
    int line, height, width;

    bool has(int y, int x) const { return !AT_EDGE || (y < height && x < width); }
    Vec read(int y, int x) const { return has(y, x) ? load(values + y * line + x * MAPS) : Vec{}; }
    void write(int y, int x, Vec value) const {
        if (has(y, x)) store(values + y * line + x * MAPS, value);
    }
};

struct Convolution {
    int side, first_row, hidden_at;
    Matrix kernel, flipped[POINTS];

    int across() const { return (side + TILE - 1) / TILE; }
    int tiles() const { return across() * across(); }
    float* bias() const { return kernel[kernel.rows]; }
};

constexpr int VECTORS = std::min(MAPS / LANES, 4);

// out = left x right, or that added to it, where `out` and `right` have MAPS columns and no gaps.
// Unlike `multiply` it knows all strides as it is compiled, which counts when a sum has only MAPS terms.
template <bool ADDS, int LEFT_ROW, int LEFT_DEPTH, int ROWS = REGISTERS * 3 / 4 / VECTORS>
[[gnu::noinline]] void multiply_maps(float* out, const float* left, const float* right, int rows, int depth) {
    for (; rows >= ROWS; rows -= ROWS, out += ROWS * MAPS, left += ROWS * LEFT_ROW)
        for (int column = 0; column < MAPS; column += VECTORS * LANES) {
            Vec sums[ROWS][VECTORS];
#pragma GCC unroll 12
            for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
                for (int v = 0; v < VECTORS; v++) sums[i][v] = ADDS ? load(out + i * MAPS + column + v * LANES) : Vec{};
#pragma GCC unroll 2
            for (int k = 0; k < depth; k++)
#pragma GCC unroll 4
                for (int v = 0; v < VECTORS; v++)
#pragma GCC unroll 12
                    for (int i = 0; i < ROWS; i++)
                        sums[i][v] += left[i * LEFT_ROW + k * LEFT_DEPTH] * load(right + k * MAPS + column + v * LANES);
#pragma GCC unroll 12
            for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
                for (int v = 0; v < VECTORS; v++) store(out + i * MAPS + column + v * LANES, sums[i][v]);
        }
    if constexpr (ROWS > 1)
        if (rows) multiply_maps<ADDS, LEFT_ROW, LEFT_DEPTH, ROWS * 2 / 3>(out, left, right, rows, depth);
}

// Some tiles' values, point after point. A gap keeps the points from sharing cache sets.
struct Points {
    static constexpr int STRIDE = TILES_AT_ONCE * MAPS + 16;
    const Matrix all{POINTS, STRIDE};

    // Calls `work(corner, points, channel)` for each vector of channels of these tiles, in maps of this `side`.
    template <class Work>
    [[gnu::flatten]] void visit(const Convolution& layer, float* maps, int side, int first, int count,
                                Work work) const {
        const int across = layer.across(), line = side * MAPS;
        for (int tile = 0; tile < count; tile++) {
            const int row = (first + tile) / across, column = (first + tile) % across;
            const int height = side - row * TILE, width = side - column * TILE;
            const bool at_edge = std::max(row, column) == across - 1;
            for (int channel = 0; channel < MAPS; channel += LANES) {
                float* const corner = maps + (row * line + column * MAPS) * TILE + channel;
                float* const points = all.data + tile * MAPS + channel;
                if (at_edge) work(Corner<true>{corner, line, height, width}, points, channel);
                else work(Corner<false>{corner, line, height, width}, points, channel);
            }
        }
    }

    // From squares of SIZE x SIZE.
    template <int SIZE, class Transform>
    void take(Transform transform, const Convolution& layer, float* maps, int side, int first, int count) const {
        visit(layer, maps, side, first, count, [=](auto from, float* to, int) {
            both_ways<SIZE, SPAN>(
                transform, [&](int y, int x) { return from.read(y, x); },
                [&](int y, int x, Vec value) { store(to + (y * SPAN + x) * STRIDE, value); });
        });
    }

    void take_inputs(const Convolution& layer, float* input, int first, int count) const {
        take<SPAN>(to_points, layer, input, layer.side + 2, first, count);
    }
    void take_doutputs(const Convolution& layer, float* doutput, int first, int count) const {
        take<TILE>(from_points_backward, layer, doutput, layer.side, first, count);
    }

    void give_outputs(const Convolution& layer, float* output, int first, int count) const {
        visit(layer, output, layer.side, first, count, [biases = layer.bias()](auto to, float* from, int channel) {
            const Vec bias = load(biases + channel);
            both_ways<SPAN, TILE>(
                from_points, [&](int y, int x) { return load(from + (y * SPAN + x) * STRIDE); },
                [&](int y, int x, Vec value) { to.write(y, x, rectified(value + bias)); });
        });
    }

    void add_dinputs(const Convolution& layer, float* dinput, int first, int count) const {
        visit(layer, dinput, layer.side + 2, first, count, [](auto to, float* from, int) {
            both_ways<SPAN, SPAN>(
                to_points_backward, [&](int y, int x) { return load(from + (y * SPAN + x) * STRIDE); },
                [&](int y, int x, Vec value) { to.write(y, x, to.read(y, x) + value); });
        });
    }
};

struct Convolutions {
    const Pass& pass;
    const Windows windows;
    Convolution layers[LAYERS];

    explicit Convolutions(const Pass& pass) : pass(pass), windows(pass.over_pixels(pass.centred(0))) {
        int side = pass.first_side(), row = 0, hidden_at = 0;
        for (Convolution& layer : layers) {
            layer.side = side, layer.first_row = row, layer.hidden_at = hidden_at;
            layer.kernel = Matrix(pass.weights + row * MAPS, row ? POINTS * MAPS : windows.taps.size(), MAPS);
            for (int point = 0; point < POINTS && row && pass.gradients; point++)
                layer.flipped[point] = transposed(layer.kernel.some_rows(point * MAPS, MAPS));
            row += layer.kernel.rows + 1, hidden_at += side * side * MAPS, side -= 2;
        }
    }

    size_t features_at(int image) const {
        return size_t(image) * layers[LAYERS - 1].side * layers[LAYERS - 1].side * MAPS;
    }

    Matrix maps(int image, int index, float* spare = nullptr) const {
        const Convolution& layer = layers[index];
        float* const hidden = pass.hidden ? pass.hidden + size_t(image) * pass.hidden_words : spare;
        return {index == LAYERS - 1 ? pass.features + features_at(image) : hidden + layer.hidden_at,
                layer.side * layer.side, MAPS};
    }

    void forward(int first, int end) const {
        const Matrix spare(1, pass.hidden_words);
        const Points inputs, outputs;
        const Matrix bias = repeated_row(layers[0].bias(), MAPS);
        for (int image = first; image < end; image++) {
            Matrix input = maps(image, 0, spare.data);
            multiply(input, bias, windows.over(pass.centred(image).data), layers[0].kernel);
            rectify(input, input);
            for (int index = 1; index < LAYERS; index++) {
                const Convolution& layer = layers[index];
                const Matrix output = maps(image, index, spare.data);
                for (int tile = 0; tile < layer.tiles(); tile += TILES_AT_ONCE) {
                    const int count = std::min(TILES_AT_ONCE, layer.tiles() - tile);
                    inputs.take_inputs(layer, input.data, tile, count);
                    for (int point = 0; point < POINTS; point++)
                        multiply_maps<false, MAPS, 1>(outputs.all[point], inputs.all[point], layer.kernel[point * MAPS],
                                                      count, MAPS);
                    outputs.give_outputs(layer, output.data, tile, count);
                }
                input = output;
            }
        }
    }

    void backward(int first, int end) const {
        const Matrix gradient(pass.gradients + size_t(first / pass.group) * pass.rows * MAPS, pass.rows, MAPS);
        const int most = layers[0].side * layers[0].side;
        const Points inputs, doutputs;
        Matrix room(most, MAPS), other_room(most, MAPS);
        gradient.fill(0);
        for (int image = first; image < end; image++) {
            std::copy_n(pass.dfeatures + features_at(image), features_at(1), room.data);
            for (int index = LAYERS - 1;; index--, std::swap(room, other_room)) {
                const Convolution& layer = layers[index];
                const Matrix output = maps(image, index);
                const Matrix dkernel = gradient.some_rows(layer.first_row, layer.kernel.rows);
                const Matrix doutput = keep_where_positive(room.some_rows(0, output.rows), output);
                add_rows(dkernel[dkernel.rows], doutput);
                if (!index) {
                    multiply(dkernel, dkernel, {pass.centred(image).data, windows.taps, windows.places}, doutput);
                    break;
                }
                const Matrix input = maps(image, index - 1);
                std::fill_n(other_room.data, input.rows * MAPS, 0.f);
                for (int tile = 0; tile < layer.tiles(); tile += TILES_AT_ONCE) {
                    const int count = std::min(TILES_AT_ONCE, layer.tiles() - tile);
                    inputs.take_inputs(layer, input.data, tile, count);
                    doutputs.take_doutputs(layer, doutput.data, tile, count);
                    for (int point = 0; point < POINTS; point++) {
                        float *const here = inputs.all[point], *const dhere = doutputs.all[point];
                        multiply_maps<true, 1, MAPS>(dkernel[point * MAPS], here, dhere, MAPS, count);
                        // The inputs have served, and their gradient takes their place.
                        multiply_maps<false, MAPS, 1>(here, dhere, layer.flipped[point].data, count, MAPS);
                    }
                    inputs.add_dinputs(layer, other_room.data, tile, count);
                }
            }
        }
    }
};
}  // namespace deep

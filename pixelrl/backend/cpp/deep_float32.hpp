// The deep encoder's passes in float32. The later three convolutions are Winograd's F(4x4, 3x3), which makes a
// quarter of the multiplications (Lavin and Gray, 2016). twins/deep_encoder.py transforms their kernels.
#pragma once
#include <array>

#include "deep_repeats.hpp"

namespace deep {
// A tile of outputs comes from SPAN x SPAN inputs, through one product of channels at each of as many points.
constexpr int TILE = 4, SPAN = 6, POINTS = SPAN * SPAN, TILES_AT_ONCE = 36;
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

struct Convolution {
    int side, first_row;
    Matrix kernel, flipped[POINTS];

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

    // Calls `work(points, tile, channel)` for each vector of channels of the tiles.
    template <class Work>
    [[gnu::flatten]] void visit(int count, Work work) const {
        for (int tile = 0; tile < count; tile++)
            for (int channel = 0; channel < MAPS; channel += LANES)
                work(all.data + tile * MAPS + channel, tile, channel);
    }

    static float* point(float* points, int y, int x) { return points + (y * SPAN + x) * STRIDE; }
    // A tile's outputs are rows that follow each other. Its inputs are wherever `row_of` says.
    static float* output(float* rows, int tile, int y, int x) { return rows + ((tile * TILE + y) * TILE + x) * MAPS; }

    void take_inputs(const Maps& input, const int* corners, int count) const {
        visit(count, [=](float* to, int tile, int channel) {
            const int* const row_of = input.row_of + corners[tile];
            const float* const from = input.values + channel;
            both_ways<SPAN, SPAN>(
                to_points, [&](int y, int x) { return load(from + size_t(row_of[y * input.pitch + x]) * MAPS); },
                [&](int y, int x, Vec value) { store(point(to, y, x), value); });
        });
    }

    void take_doutputs(float* doutputs, int count) const {
        visit(count, [=](float* to, int tile, int channel) {
            both_ways<TILE, SPAN>(
                from_points_backward, [&](int y, int x) { return load(output(doutputs + channel, tile, y, x)); },
                [&](int y, int x, Vec value) { store(point(to, y, x), value); });
        });
    }

    void give_outputs(float* outputs, const float* biases, int count) const {
        visit(count, [=](float* from, int tile, int channel) {
            const Vec bias = load(biases + channel);
            both_ways<SPAN, TILE>(
                from_points, [&](int y, int x) { return load(point(from, y, x)); },
                [&](int y, int x, Vec sum) { store(output(outputs + channel, tile, y, x), rectified(sum + bias)); });
        });
    }

    void add_dinputs(float* dinputs, const Maps& input, const int* corners, int count) const {
        visit(count, [=](float* from, int tile, int channel) {
            const int* const row_of = input.row_of + corners[tile];
            both_ways<SPAN, SPAN>(
                to_points_backward, [&](int y, int x) { return load(point(from, y, x)); },
                [&](int y, int x, Vec value) {
                    float* const to = dinputs + size_t(row_of[y * input.pitch + x]) * MAPS + channel;
                    store(to, load(to) + value);
                });
        });
    }
};

struct Convolutions {
    const Pass& pass;
    const Windows windows;
    Convolution layers[LAYERS];

    explicit Convolutions(const Pass& pass) : pass(pass), windows(pass.over_pixels(pass.centred(0))) {
        int side = pass.first_side(), row = 0;
        for (Convolution& layer : layers) {
            layer.side = side, layer.first_row = row;
            layer.kernel = Matrix(pass.weights + row * MAPS, row ? POINTS * MAPS : windows.taps.size(), MAPS);
            for (int point = 0; point < POINTS && row && pass.gradients; point++)
                layer.flipped[point] = transposed(layer.kernel.some_rows(point * MAPS, MAPS));
            row += layer.kernel.rows + 1, side -= 2;
        }
    }

    size_t features_at(int image) const {
        return size_t(image) * layers[LAYERS - 1].side * layers[LAYERS - 1].side * MAPS;
    }

    Maps maps(int first, int end, int index) const {
        const size_t before = size_t(first) * LAYERS + (end - first) * index;
        return {pass.hidden + before * (pass.hidden_words / LAYERS), end - first, layers[index].side, pass.pitch()};
    }

    static int rows_used(const Maps& maps, int index) { return 1 + *maps.squares * (index ? TILE * TILE : 1); }

    // Calls `work(pixels, places, first_row)` for each image, with those of its windows that are computed.
    template <class Work>
    void each_image(const Maps& maps, int first, Work work) const {
        const int area = maps.pitch * maps.pitch;
        Offsets places;
        for (int at = 0; at < *maps.squares; places.clear()) {
            const int image = maps.corners[at] / area, first_row = 1 + at;
            for (int place; at < *maps.squares && (place = maps.corners[at] - image * area) < area; at++)
                places.push_back(windows.places[place / maps.pitch * maps.side + place % maps.pitch]);
            work(pass.centred(first + image), places, first_row);
        }
    }

    void forward(int first, int end) const {
        Repeats repeats(end - first, pass.pitch());
        Maps input = maps(first, end, 0);
        repeats.plan_first(input, pass.stack(first), pass.frames, pass.side);
        const Matrix bias = repeated_row(layers[0].bias(), MAPS);
        each_image(input, first, [&](const Matrix& pixels, const Offsets& places, int first_row) {
            const Matrix sums(input.values + size_t(first_row) * MAPS, places.size(), MAPS);
            multiply(sums, bias, {pixels.data, places, windows.taps}, layers[0].kernel);
            rectify(sums, sums);
        });
        const Points inputs, outputs;
        for (int index = 1; index < LAYERS; index++) {
            const Convolution& layer = layers[index];
            const Maps output = maps(first, end, index);
            repeats.plan_next<TILE>(output);
            for (int tile = 0; tile < *output.squares; tile += TILES_AT_ONCE) {
                const int count = std::min(TILES_AT_ONCE, *output.squares - tile);
                inputs.take_inputs(input, output.corners + tile, count);
                for (int point = 0; point < POINTS; point++)
                    multiply_maps<false, MAPS, 1>(outputs.all[point], inputs.all[point], layer.kernel[point * MAPS],
                                                  count, MAPS);
                outputs.give_outputs(Points::output(output.values + MAPS, tile, 0, 0), layer.bias(), count);
            }
            input = output;
        }
        float* const features = pass.features + features_at(first);
        input.each_place(end - first, [&](size_t place, size_t row) {
            std::copy_n(input.values + row * MAPS, MAPS, features + place * MAPS);
        });
    }

    // A row's gradient is the sum over all the places that share it.
    void backward(int first, int end) const {
        const Matrix gradient(pass.gradients + size_t(first / pass.group) * pass.rows * MAPS, pass.rows, MAPS);
        gradient.fill(0);
        Maps output = maps(first, end, LAYERS - 1);
        Matrix doutput = Matrix(rows_used(output, LAYERS - 1), MAPS).fill(0);
        const float* const dfeatures = pass.dfeatures + features_at(first);
        output.each_place(end - first,
                          [&](size_t place, size_t row) { add(doutput[row], dfeatures + place * MAPS, MAPS); });
        const auto before_relu = [&](const Convolution& layer, int first_row, int rows) {
            const Matrix dsums = doutput.some_rows(first_row, rows);
            keep_where_positive(dsums, Matrix(output.values + size_t(first_row) * MAPS, rows, MAPS));
            add_rows(gradient[layer.first_row + layer.kernel.rows], dsums);
            return dsums;
        };
        const Points inputs, doutputs;
        for (int index = LAYERS - 1; index > 0; index--) {
            const Convolution& layer = layers[index];
            const Maps input = maps(first, end, index - 1);
            const Matrix dinput = Matrix(rows_used(input, index - 1), MAPS).fill(0);
            for (int tile = 0; tile < *output.squares; tile += TILES_AT_ONCE) {
                const int count = std::min(TILES_AT_ONCE, *output.squares - tile);
                inputs.take_inputs(input, output.corners + tile, count);
                doutputs.take_doutputs(before_relu(layer, 1 + tile * TILE * TILE, count * TILE * TILE).data, count);
                for (int point = 0; point < POINTS; point++) {
                    float *const here = inputs.all[point], *const dhere = doutputs.all[point];
                    multiply_maps<true, 1, MAPS>(gradient[layer.first_row + point * MAPS], here, dhere, MAPS, count);
                    // The inputs have served, and their gradient takes their place.
                    multiply_maps<false, MAPS, 1>(here, dhere, layer.flipped[point].data, count, MAPS);
                }
                inputs.add_dinputs(dinput.data, input, output.corners + tile, count);
            }
            output = input, doutput = dinput;
        }
        const Matrix dkernel = gradient.some_rows(0, layers[0].kernel.rows);
        each_image(output, first, [&](const Matrix& pixels, const Offsets& places, int first_row) {
            multiply(dkernel, dkernel, {pixels.data, windows.taps, places},
                     before_relu(layers[0], first_row, places.size()));
        });
    }
};
}  // namespace deep

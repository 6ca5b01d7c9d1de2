// The deep encoder's passes in bfloat16, as direct convolutions. Sizes and offsets count words, of two values each.
#pragma once
#include "deep_pass.hpp"

namespace deep {
constexpr int WORDS = MAPS / PAIR;

inline Windows over_maps(int side) {
    return {stepped(side - 2, WORDS, stepped(side - 2, side * WORDS)), stepped(3 * WORDS, 1, stepped(3, side * WORDS))};
}

// The same windows once every value has a word of its own.
inline Windows widened(const Windows& narrow) {
    Windows wide = narrow;
    for (int& place : wide.places) place *= PAIR;
    for (int& tap : wide.taps) tap *= PAIR;
    wide.taps = stepped(PAIR, 1, wide.taps);
    return wide;
}

// Sixteen values of two images, paired, so that a product sums over both.
inline Vec side_by_side(const float* first, const float* second) {
    auto wide = [](const float* words) { return _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i*)words)); };
    return (Vec)(wide(first) | _mm512_slli_epi32(wide(second), 16));
}

inline Vec where_active(Vec words, const float* maps) {
    const __m512i active = (__m512i)load(maps);
    return (Vec)_mm512_maskz_mov_epi16(_mm512_test_epi16_mask(active, _mm512_set1_epi16(0x7fff)), (__m512i)words);
}

struct Convolution {
    int side, first_row, rows, input_words, hidden_at;
    Windows windows, wide, backwards;
    Matrix kernel, bias, flipped;
    int places() const { return side * side; }
};

struct Convolutions {
    const Pass& pass;
    Convolution layers[LAYERS];

    explicit Convolutions(const Pass& pass) : pass(pass) {
        const Matrix weights(pass.weights, pass.rows, MAPS);
        int side = pass.first_side(), row = 0, hidden_at = 0;
        for (Convolution& layer : layers) {
            if (&layer == layers) {
                const Matrix image = pass.centred(0);
                layer.windows = pass.over_pixels(image);
                layer.input_words = image.rows * image.stride;
            } else {
                layer.windows = over_maps(side + 2), layer.backwards = over_maps(side + 4);
                layer.input_words = (side + 2) * (side + 2) * WORDS;
                const Matrix flipped(9 * MAPS, MAPS);
                for (int tap = 0; tap < 9; tap++)
                    flipped.some_rows((8 - tap) * MAPS, MAPS)
                        .assign(transposed(weights.some_rows(row + tap * MAPS, MAPS)));
                layer.flipped = packed_across(flipped);
            }
            layer.side = side, layer.first_row = row, layer.hidden_at = hidden_at;
            layer.wide = widened(layer.windows), layer.rows = layer.wide.taps.size();
            layer.kernel = packed_across(weights.some_rows(row, layer.rows));
            layer.bias = repeated_row(weights[row + layer.rows], MAPS);
            row += layer.rows + 1, hidden_at += layer.places() * WORDS, side -= 2;
        }
    }

    size_t features_at(int image) const { return size_t(image) * layers[LAYERS - 1].places() * WORDS; }

    float* maps(int image, int index, float* spare = nullptr) const {
        if (index == LAYERS - 1) return pass.features + features_at(image);
        return (pass.hidden ? pass.hidden + size_t(image) * pass.hidden_words : spare) + layers[index].hidden_at;
    }

    void forward(int first, int end) const {
        const Matrix room(layers[0].places(), MAPS), spare(1, pass.hidden_words);
        for (int image = first; image < end; image++) {
            const Matrix pixels = pass.centred(image);
            const float* input = pixels.data;
            for (int index = 0; index < LAYERS; index++) {
                const Convolution& layer = layers[index];
                const Matrix sums = room.some_rows(0, layer.places());
                multiply(sums, layer.bias, layer.windows.over(input), layer.kernel);
                float* output = maps(image, index, spare.data);
                for (int at = 0; at < sums.rows; at++)
                    store(output + at * WORDS, rounded(rectified(load(sums[at])), rectified(load(sums[at] + LANES))));
                input = output;
            }
        }
    }

    // An image's gradient before each ReLU, in a border of two zeros: a convolution of it goes one layer back.
    void propagate(int image, const Matrix* bordered) const {
        const Matrix room(layers[0].places(), MAPS);
        const float* dfeatures = pass.dfeatures + features_at(image);
        for (int index = LAYERS - 1; index >= 0; index--) {
            const Convolution& layer = layers[index];
            const float* output = maps(image, index);
            for (int y = 0, at = 0; y < layer.side; y++)
                for (int x = 0; x < layer.side; x++, at++) {
                    const Vec words = index == LAYERS - 1 ? load(dfeatures + at * WORDS)
                                                          : rounded(load(room[at]), load(room[at] + LANES));
                    store(bordered[index][y + 2] + (x + 2) * WORDS, where_active(words, output + at * WORDS));
                }
            if (index)
                multiply(room.some_rows(0, layers[index - 1].places()), {},
                         layer.backwards.over(bordered[index].data), layer.flipped);
        }
    }

    void backward(int first, int end) const {
        const Matrix gradient(pass.gradients + size_t(first / pass.group) * pass.rows * MAPS, pass.rows, MAPS);
        const Matrix inputs(1, PAIR * std::max(layers[0].input_words, layers[1].input_words));
        const Matrix doutputs(layers[0].places(), MAPS);
        const Vec ones = rounded(Vec{} + 1, Vec{} + 1);
        gradient.fill(0);
        Matrix bordered[PAIR][LAYERS];
        for (int image = first; image < end; image += PAIR) {
            // A last image without a partner is paired with zeros.
            const bool alone = image + 1 == end;
            const int partner = alone ? image : image + 1;
            if (image == first || alone)
                for (auto& each : bordered)
                    for (int index = 0; index < LAYERS; index++)
                        each[index] = Matrix(layers[index].side + 4, (layers[index].side + 4) * WORDS).fill(0);
            propagate(image, bordered[0]);
            if (!alone) propagate(partner, bordered[1]);

            const Matrix pixels[] = {pass.centred(image), pass.centred(partner)};
            for (int index = 0; index < LAYERS; index++) {
                const Convolution& layer = layers[index];
                const float* one = index ? maps(image, index - 1) : pixels[0].data;
                const float* other = index ? maps(partner, index - 1) : pixels[1].data;
                for (int at = 0; at < layer.input_words; at += LANES / PAIR)
                    store(inputs.data + PAIR * at, side_by_side(one + at, other + at));
                for (int half = 0; half < MAPS; half += LANES) {
                    float* dbias = gradient[layer.first_row + layer.rows] + half;
                    Vec sums = load(dbias);
                    for (int y = 0, at = 0; y < layer.side; y++)
                        for (int x = 0; x < layer.side; x++, at++) {
                            const int word = (x + 2) * WORDS + half / PAIR;
                            const Vec both =
                                side_by_side(bordered[0][index][y + 2] + word, bordered[1][index][y + 2] + word);
                            store(doutputs[at] + half, both);
                            sums = _mm512_dpbf16_ps(sums, (__m512bh)ones, (__m512bh)both);
                        }
                    store(dbias, sums);
                }
                const Matrix dkernel = gradient.some_rows(layer.first_row, layer.rows);
                multiply(dkernel, dkernel, {inputs.data, layer.wide.taps, layer.wide.places}, doutputs);
            }
        }
    }
};
}  // namespace deep

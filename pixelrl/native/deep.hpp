// The deep encoder's four convolutions and their gradient, in bfloat16. encoders/conv.py defines them.
// An image goes through all four while it is in the cache, where PyTorch takes a whole batch through each in turn.
// Sizes and offsets count words, of two bfloat16 values each.
#pragma once
#if REDUCED
#include <atomic>
#include <thread>

#include "encoder.hpp"

namespace deep {
constexpr int LAYERS = 4, MAPS = 32, WORDS = MAPS / PAIR;
// Three pixels, and one more value, whose weight is zero.
constexpr int FIRST_RUN = (3 * COLOURS + 1) / PAIR;

// `weights` has a column for each map, and for each layer its kernel's rows and then its bias.
// `hidden` keeps three layers' maps for `backward`, and may be null. Each group of images gets its own `gradients`.
struct Pass {
    uint8_t* stacks;
    float *weights, *hidden, *features, *dfeatures, *gradients;
    int32_t images, frames, side, rows, hidden_words, group, threads;
};

// Where each window of a convolution starts, and where its words lie from there.
struct Windows {
    Offsets places, taps;
    Left over(const float* words) const { return {words, places, taps}; }
};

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

inline Vec rectified(Vec sums) { return sums < 0 ? 0 : sums; }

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
        const Matrix weights(pass.weights, pass.rows, MAPS), image = centred(0);
        int side = (pass.side - 1) / 2, row = 0, hidden_at = 0;
        for (Convolution& layer : layers) {
            if (&layer == layers) {
                const Offsets lines = stepped(3, image.stride, stepped(pass.frames, pass.side * image.stride));
                layer.windows = {stepped(side, COLOURS, stepped(side, 2 * image.stride)), stepped(FIRST_RUN, 1, lines)};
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
            layer.bias = weights.some_rows(row + layer.rows, 1), layer.bias.stride = 0;
            row += layer.rows + 1, hidden_at += layer.places() * WORDS, side -= 2;
        }
    }

    Matrix centred(int image) const {
        const int line = pass.side * COLOURS;
        const Matrix levels(pass.frames * pass.side, line);
        const uint8_t* from = pass.stacks + size_t(image) * levels.rows * line;
        std::transform(from, from + levels.rows * line, levels.data, [](uint8_t level) { return level - 127.5f; });
        return packed_along(levels);
    }

    size_t features_at(int image) const { return size_t(image) * layers[LAYERS - 1].places() * WORDS; }

    float* maps(int image, int index, float* spare = nullptr) const {
        if (index == LAYERS - 1) return pass.features + features_at(image);
        return (pass.hidden ? pass.hidden + size_t(image) * pass.hidden_words : spare) + layers[index].hidden_at;
    }

    void forward(int first, int end) const {
        const Matrix room(layers[0].places(), MAPS), spare(1, pass.hidden_words);
        for (int image = first; image < end; image++) {
            const Matrix pixels = centred(image);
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

            const Matrix pixels[] = {centred(image), centred(partner)};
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

    // Whichever thread takes a group, its sums are the same.
    void in_groups(void (Convolutions::*work)(int, int) const) const {
        std::atomic<int> next = 0;
        auto take = [&] {
            for (int first; (first = next.fetch_add(pass.group)) < pass.images;)
                (this->*work)(first, std::min(first + pass.group, pass.images));
        };
        std::vector<std::thread> helpers;
        for (int count = 1; count < pass.threads && count * pass.group < pass.images; count++)
            helpers.emplace_back(take);
        take();
        for (std::thread& helper : helpers) helper.join();
    }
};

extern "C" void deep_forward(const Pass& pass) { Convolutions(pass).in_groups(&Convolutions::forward); }
extern "C" void deep_backward(const Pass& pass) { Convolutions(pass).in_groups(&Convolutions::backward); }
}  // namespace deep
#endif

// What the deep encoder's passes share in both precisions. encoders/conv.py defines its four convolutions.
// An image goes through all four while it is in the cache, where PyTorch takes a whole batch through each in turn.
#pragma once
#include <atomic>
#include <thread>

#include "encoder.hpp"

namespace deep {
constexpr int LAYERS = 4, MAPS = 32;

// Where each window of a convolution starts, and where its words lie from there.
struct Windows {
    Offsets places, taps;
    Left over(const float* words) const { return {words, places, taps}; }
};

// `weights` has a column for each map, and for each layer its kernel's rows and then its bias.
// `hidden` keeps three layers' maps for `backward`, and may be null. Each group of images gets its own `gradients`.
struct Pass {
    uint8_t* stacks;
    float *weights, *hidden, *features, *dfeatures, *gradients;
    int32_t images, frames, side, rows, hidden_words, group, threads;

    int first_side() const { return (side - 1) / 2; }

    Matrix centred(int image) const {
        const Matrix levels(frames * side, side * COLOURS);
        const uint8_t* from = stacks + size_t(image) * levels.rows * levels.columns;
        std::transform(from, from + levels.rows * levels.columns, levels.data,
                       [](uint8_t level) { return level - 127.5f; });
        return packed_along(levels);
    }

    // A line of a window is three pixels. If they end within a word, its other value has a weight of zero.
    Windows over_pixels(const Matrix& image) const {
        return {stepped(first_side(), 2 * COLOURS / PAIR, stepped(first_side(), 2 * image.stride)),
                stepped(words_for(3 * COLOURS), 1, stepped(3, image.stride, stepped(frames, side * image.stride)))};
    }

    // Whichever thread takes a group, its sums are the same.
    template <class Passes>
    void in_groups(void (Passes::*work)(int, int) const) const {
        const Passes passes(*this);
        std::atomic<int> next = 0;
        auto take = [&] {
            for (int first; (first = next.fetch_add(group)) < images;)
                (passes.*work)(first, std::min(first + group, images));
        };
        std::vector<std::thread> helpers;
        for (int count = 1; count < threads && count * group < images; count++) helpers.emplace_back(take);
        take();
        for (std::thread& helper : helpers) helper.join();
    }
};
}  // namespace deep

// What the deep encoder's passes share in both precisions. encoders/conv.py defines its four convolutions.
#pragma once
#include "call.hpp"
#include "layers.hpp"

namespace deep {
constexpr int LAYERS = 4, MAPS = 32;

// Where each window of a convolution starts, and where its words lie from there.
struct Windows {
    Offsets places, taps;
    Left over(const float* words) const { return {words, places, taps}; }
};

// `weights` has a column for each map, and for each layer its kernel's rows and then its bias.
// `hidden` keeps the maps for `backward`, and may be null in bfloat16. Each group of images gets its own `gradients`.
struct Pass {
    uint8_t* stacks;
    float *weights, *hidden, *features, *dfeatures, *gradients;
    int images, frames, side, rows, hidden_words = 0, group;

    Pass(Call& call, bool backward) : group(call.number()) {
        const Tensor given = call.take({ANY, ANY, ANY, ANY, COLOURS}, UINT8);
        stacks = static_cast<uint8_t*>(given.data), images = given[0], frames = given[1], side = given[2];
        const int last_side = first_side() - 2 * (LAYERS - 1), size = last_side * last_side * MAPS;
        require(given[3] == side && last_side > 0 && group > 0, "images must be square, and large enough");
        for (int layer = 0; layer < LAYERS - 1; layer++)
            hidden_words += (first_side() - 2 * layer) * (first_side() - 2 * layer) * MAPS / PAIR;
        if (!REDUCED) hidden_words = LAYERS * pitch() * pitch() * (MAPS + 2);  // see Maps in deep_repeats.hpp
        // In float32 a later kernel has Winograd's 6 x 6 points in place of its 3 x 3 taps.
        rows = frames * 3 * words_for(3 * COLOURS) * PAIR + 1 + (LAYERS - 1) * ((REDUCED ? 9 : 36) * MAPS + 1);
        const Type type = REDUCED ? BFLOAT16 : FLOAT32;
        weights = call.take({rows, MAPS}).floats();
        hidden = call.optional({images, hidden_words * PAIR}, type).floats();
        features = call.take({images, size}, type).floats();
        require(hidden || (REDUCED && !backward), "it needs the hidden layers' maps");
        dfeatures = backward ? call.take({images, size}, type).floats() : nullptr;
        gradients = backward ? call.take({parts_of(images, group), rows, MAPS}).floats() : nullptr;
    }

    int first_side() const { return (side - 1) / 2; }
    // With room for a tile that reaches past the edge.
    int pitch() const { return first_side() + 3; }
    const uint8_t* stack(int image) const { return stacks + size_t(image) * frames * side * side * COLOURS; }

    Matrix centred(int image) const {
        const Matrix levels(frames * side, side * COLOURS);
        const uint8_t* from = stack(image);
        std::transform(from, from + levels.rows * levels.columns, levels.data,
                       [](uint8_t level) { return level - 127.5f; });
        return packed_along(levels);
    }

    // A line of a window is three pixels. If they end within a word, its other value has a weight of zero.
    Windows over_pixels(const Matrix& image) const {
        return {stepped(first_side(), 2 * COLOURS / PAIR, stepped(first_side(), 2 * image.stride)),
                stepped(words_for(3 * COLOURS), 1, stepped(3, image.stride, stepped(frames, side * image.stride)))};
    }

    template <class Passes>
    void in_groups(const Call& call, void (Passes::*work)(int, int) const) const {
        const Passes passes(*this);
        call.share_rows(images, group, [&](int first, int count) { (passes.*work)(first, first + count); });
    }
};
}  // namespace deep

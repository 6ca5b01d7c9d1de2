// Most of a scene is the same in every image of a batch, but for its shift. Equal windows of pixels give equal values,
// so the deep encoder computes each once for a group of images. This finds the places that repeat an earlier one.
#pragma once
#include "deep_pass.hpp"

namespace deep {
// One layer's maps for a group of images. A place is numbered (image * pitch + y) * pitch + x, in every layer.
struct Maps {
    int side, pitch;
    // A row of MAPS for each place that is computed. Row 0 is zeros, and stands for the places past the edge.
    float* values;
    int* row_of;
    // Places are computed in squares, whose rows follow each other from row 1. These are their count and corners.
    int *squares, *corners;

    Maps(float* room, int images, int side, int pitch) : side(side), pitch(pitch), values(room) {
        const size_t places = size_t(images) * pitch * pitch;
        row_of = reinterpret_cast<int*>(room + places * MAPS), squares = row_of + places, corners = squares + 1;
    }

    // Calls `work(place, row)` in the order of the flattened maps.
    template <class Work>
    void each_place(int images, Work work) const {
        size_t place = 0;
        for (int image = 0; image < images; image++)
            for (int y = 0; y < side; y++)
                for (int x = 0; x < side; x++) work(place++, size_t(row_of[(image * pitch + y) * pitch + x]));
    }
};

// Knows a place by a 64-bit hash of all the pixels that it depends on. Two that differ would be confused in
// about one of a billion batches.
class Repeats {
    struct Seen {
        uint64_t key;
        int row, layer;
    };
    static constexpr uint64_t SALTS[] = {0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f, 0xd6e8feb86659fd93,
                                         0xa0761d6478bd642f, 0xe7037ed1a0b428db, 0x8ebc6af09c88c6e3};
    const int images, pitch;
    int layer = 0;
    std::vector<uint64_t> keys;
    std::vector<Seen> table;

    // Every bit of the result depends on every bit given.
    static uint64_t mixed(uint64_t bits) {
        const __uint128_t product = __uint128_t(bits) * SALTS[0];
        return uint64_t(product) ^ uint64_t(product >> 64);
    }

    // From the hashes of lines of three, `step` lines apart from one place to the next.
    void join_lines(uint64_t* to, const uint64_t* lines, int side, int step) const {
        for (int y = 0; y < side; y++, to += pitch, lines += step * pitch)
            for (int x = 0; x < side; x++)
                to[x] = mixed(lines[x] * SALTS[3] + lines[x + pitch] * SALTS[4] + lines[x + 2 * pitch] * SALTS[5]);
    }

    // Its entry, or the free one where it belongs. Those of earlier layers count as free.
    Seen& find(uint64_t key) {
        for (size_t at = key;; at++)
            if (Seen& entry = table[at & (table.size() - 1)]; entry.layer != layer || entry.key == key) return entry;
    }

    // A square is computed unless all of its places repeat earlier ones.
    template <int SQUARE>
    void plan(const Maps& maps) {
        int squares = 0;
        layer++;
        std::fill_n(maps.values, MAPS, 0.f);
        std::fill_n(maps.row_of, keys.size(), 0);
        for (int image = 0; image < images; image++)
            for (int top = 0; top < maps.side; top += SQUARE)
                for (int left = 0; left < maps.side; left += SQUARE) {
                    const int corner = (image * pitch + top) * pitch + left, first_row = 1 + squares * SQUARE * SQUARE;
                    bool is_new = false;
                    for (int y = 0; y < std::min(SQUARE, maps.side - top); y++)
                        for (int x = 0; x < std::min(SQUARE, maps.side - left); x++) {
                            const int place = corner + y * pitch + x;
                            __builtin_prefetch(&table[keys[place + SQUARE * pitch] & (table.size() - 1)]);
                            Seen& entry = find(keys[place]);
                            if (entry.layer != layer)
                                entry = {keys[place], first_row + y * SQUARE + x, layer}, is_new = true;
                            maps.row_of[place] = entry.row;
                        }
                    if (is_new) maps.corners[squares++] = corner;
                }
        *maps.squares = squares;
    }

   public:
    Repeats(int images, int pitch) : images(images), pitch(pitch), keys(size_t(images) * pitch * pitch) {
        size_t entries = 1;
        while (entries < 2 * keys.size()) entries *= 2;
        table.resize(entries);
    }

    // The first layer's places are computed one by one. A line of its window is 3 pixels, or 9 bytes.
    void plan_first(const Maps& maps, const uint8_t* pixels, int frames, int image_side) {
        std::vector<uint64_t> lines(image_side * pitch);
        for (int image = 0; image < images; image++) {
            std::fill(lines.begin(), lines.end(), SALTS[1]);
            for (int frame = 0; frame < frames; frame++)
                for (int y = 0; y < image_side; y++, pixels += image_side * COLOURS)
                    for (int x = 0; x < maps.side; x++) {
                        uint64_t eight, &line = lines[y * pitch + x];
                        std::memcpy(&eight, pixels + 2 * x * COLOURS, 8);
                        line = mixed(line ^ eight) + pixels[2 * x * COLOURS + 8] * SALTS[2];
                    }
            join_lines(&keys[image * pitch * pitch], lines.data(), maps.side, 2);
        }
        plan<1>(maps);
    }

    template <int SQUARE>
    void plan_next(const Maps& maps) {
        for (int image = 0; image < images; image++) {
            uint64_t* const own = &keys[image * pitch * pitch];
            for (int at = 0; at < (maps.side + 2) * pitch; at++)
                own[at] += own[at + 1] * SALTS[1] + own[at + 2] * SALTS[2];
            join_lines(own, own, maps.side, 1);
        }
        plan<SQUARE>(maps);
    }
};
}  // namespace deep

// `motion_convolution` of encoders/small.py. It skips the frame differences where they are zero, which is most of a
// scene.
#pragma once
#include "call.hpp"
#include "layers.hpp"

constexpr int WINDOW = 4;

struct MotionConvolution {
    const float contrast;
    const Tensor stacks, kernel, maps;
    const int frames, side, channels, grid, patch, places, line, bytes;

    explicit MotionConvolution(Call& call)
        : contrast(call.number()),
          stacks(call.take({ANY, ANY, ANY, ANY, COLOURS}, UINT8)),
          kernel(call.take({ANY, stacks[1], WINDOW, WINDOW, COLOURS})),
          maps(call.take({stacks[0], ANY, ANY, ANY, ANY, kernel[0]})),
          frames(stacks[1]),
          side(stacks[2]),
          channels(kernel[0]),
          grid(maps[1]),
          patch(maps[3]),
          places(grid * grid * patch * patch),
          line(side * COLOURS),
          bytes(frames * side * line) {
        require(stacks[3] == side && maps[2] == grid && maps[4] == patch, "images and patches must be square");
        require(side == 2 * grid * patch + 2, "the maps must hold every window of stride 2");
        require(channels % LANES == 0, "the channels must fill whole vectors");
    }

    const uint8_t* stack(int index) const { return static_cast<uint8_t*>(stacks.data) + size_t(index) * bytes; }
    int newest() const { return bytes - side * line; }

    // Where the windows start, patch by patch, in words of `pair` values.
    Offsets corners(int pair) const {
        const int down = 2 * line / pair, right = 2 * COLOURS / pair;
        return stepped(patch, right, stepped(patch, down, stepped(grid, patch * right, stepped(grid, patch * down))));
    }
    Offsets in_window(int depth, int pair) const {
        return stepped(WINDOW * COLOURS / pair, 1, stepped(WINDOW, line / pair, stepped(depth, side * line / pair)));
    }

    // From the learned kernel to the one that reads raw levels. Being its own transpose, it maps gradients too.
    void to_local_contrast(const Matrix& rows) const {
        constexpr int AREA = WINDOW * WINDOW;
        for (int channel = 0; channel < rows.rows; channel++) {
            float *all = rows[channel], *last = all + rows.columns - AREA * COLOURS, means[COLOURS] = {};
            for (int i = 0; i < AREA * COLOURS; i++) means[i % COLOURS] += last[i] / AREA;
            for (int i = 0; i < AREA * COLOURS; i++) last[i] -= means[i % COLOURS];
            for (int i = 0; i < rows.columns; i++) all[i] /= contrast;
        }
    }

    // Each frame less the next, and the newest as it is. All are exact in bfloat16.
    Matrix levels(int first, int count) const {
        const int all = bytes, frame = side * line;
        Matrix result(count, all, LANES);
        for (int row = 0; row < count; row++) {
            const uint8_t* __restrict from = stack(first + row);
            float* __restrict to = result[row];
            for (int i = 0; i < all - frame; i++) to[i] = from[i] - from[i + frame];
            for (int i = all - frame; i < all; i++) to[i] = from[i];
        }
        return result;
    }
};

// Finds the places whose window differs between frames. At the others the convolution reads only the newest frame.
class Motion {
    const MotionConvolution& layer;
    const Offsets all_corners;
    std::vector<uint8_t> changed;

   public:
    Offsets places, corners, still_places, still_corners;

    explicit Motion(const MotionConvolution& layer)
        : layer(layer), all_corners(layer.corners(1)), changed(layer.side * layer.line) {}

    // In any of `count` stacks. `corners` are in words of `pair` values.
    void find(const uint8_t* stacks, int count, int pair) {
        const int frame = changed.size(), line = layer.line;
        uint8_t* __restrict any = changed.data();
        std::fill_n(any, frame, 0);
        for (; count--; stacks += frame)
            for (int older = 1; older < layer.frames; older++, stacks += frame)
                for (int i = 0; i < frame; i++) any[i] |= stacks[i] ^ stacks[i + frame];
        for (int reach = line; reach < WINDOW * line; reach *= 2)
            for (int i = 0; i < frame - reach; i++) any[i] |= any[i + reach];

        int found = 0;
        for (Offsets* each : {&places, &corners, &still_places, &still_corners}) each->resize(all_corners.size());
        for (size_t place = 0; place < all_corners.size(); place++) {
            uint32_t row[COLOURS];
            static_assert(sizeof row == WINDOW * COLOURS);
            std::memcpy(row, any + all_corners[place], sizeof row);
            places[found] = still_places[place - found] = place;
            corners[found] = still_corners[place - found] = all_corners[place] / pair;
            found += (row[0] | row[1] | row[2]) != 0;
        }
        places.resize(found), corners.resize(found);
        still_places.resize(all_corners.size() - found), still_corners.resize(all_corners.size() - found);
    }
};

OPERATION(with_edge_repeated) {
    const Tensor in = call.take({ANY, ANY, ANY, COLOURS}, UINT8), out = call.take({in[0], ANY, ANY, COLOURS}, UINT8);
    const int side = in[1], larger = out[1], line = side * COLOURS;
    require(in[2] == side && out[2] == larger && larger >= side, "images must be square, and grow");
    call.share_rows(in[0], 24, [&](int first, int count) {
        uint8_t* to = static_cast<uint8_t*>(out.data) + size_t(first) * larger * larger * COLOURS;
        for (int image = first; image < first + count; image++)
            for (int y = 0; y < larger; y++, to += larger * COLOURS) {
                const uint8_t* from =
                    static_cast<uint8_t*>(in.data) + (size_t(image) * side + std::min(y, side - 1)) * line;
                std::memcpy(to, from, line);
                for (int at = line; at < larger * COLOURS; at += COLOURS)
                    std::memcpy(to + at, from + line - COLOURS, COLOURS);
            }
    });
}

OPERATION(motion_convolution) {
    const MotionConvolution layer(call);
    const Matrix bias = repeated_row(call.take({layer.channels}).floats(), layer.channels);
    const Matrix kernel(layer.channels, layer.kernel.matrix().columns);
    kernel.assign(layer.kernel.matrix());
    layer.to_local_contrast(kernel);
    // The newest frame's part of the kernel comes first, so that a still place can stop after it.
    const Matrix oldest_first = transposed(packed_along(kernel));
    const Matrix factor = room_for_words(oldest_first.rows, kernel.rows);
    Offsets in_stack = layer.in_window(layer.frames, PAIR);
    const int newest = in_stack.size() / layer.frames, older = in_stack.size() - newest;
    std::rotate(in_stack.begin(), in_stack.begin() + older, in_stack.end());
    factor.some_rows(0, newest).assign(oldest_first.some_rows(older, newest));
    factor.some_rows(newest, older).assign(oldest_first);
    const Offsets in_newest(in_stack.begin(), in_stack.begin() + newest);

    call.share_rows(layer.stacks[0], 2, [&](int first, int count) {
        Motion motion(layer);
        for (int index = first; index < first + count; index++) {
            const Matrix image = packed_along(layer.levels(index, 1));
            const Matrix maps(layer.maps.matrix()[index], layer.places, layer.channels);
            auto convolve = [&](const Offsets& places, const Offsets& corners, const Offsets& window) {
                multiply(maps.some_rows(0, places.size()), bias, {image.data, corners, window, places.data()}, factor);
            };
            motion.find(layer.stack(index), 1, PAIR);
            convolve(motion.still_places, motion.still_corners, in_newest);
            convolve(motion.places, motion.corners, in_stack);
            rectify(maps, maps);
        }
    });
}

OPERATION(motion_convolution_backward) {
    const MotionConvolution layer(call);
    const int images = layer.stacks[0], channels = layer.channels, places = layer.places;
    const Matrix dmaps = call.take({images, layer.grid, layer.grid, layer.patch, layer.patch, channels}).matrix();
    const Matrix dkernel = call.take({channels, layer.frames, WINDOW, WINDOW, COLOURS}).matrix();
    const Tensor dbias = call.take({channels});
    const Offsets corners = layer.corners(1), in_newest = layer.in_window(1, 1),
                  in_older = layer.in_window(layer.frames - 1, 1);

    // The kernel's gradient, transposed, and then a row for the bias's.
    const Matrix total =
        sum_over_groups(call, images, dkernel.columns + 1, channels, [&](Matrix sums, int first, int end) {
            const Matrix dolder = sums.some_rows(0, in_older.size()),
                         dnewest = sums.some_rows(in_older.size(), in_newest.size());
            const Matrix room(PAIR, dmaps.columns), dmoving = room_for_words(places, channels);
            Motion motion(layer);
            for (int index = first; index < end; index += PAIR) {
                const int count = std::min(PAIR, end - index);
                const Matrix dsums = room.some_rows(0, count);
                where_positive(dsums, dmaps.some_rows(index, count), layer.maps.matrix().some_rows(index, count));
                add_rows(sums[dkernel.columns], dsums.reshaped(channels));
                const Matrix image = REDUCED ? packed_across(layer.levels(index, count)) : layer.levels(index, count);
                const Matrix dy = REDUCED ? packed_across(dsums) : dsums, dall(dy.data, places, channels);
                multiply(dnewest, dnewest, {image.data + layer.newest(), in_newest, corners}, dall);
                motion.find(layer.stack(index), count, 1);
                for (size_t row = 0; row < motion.places.size(); row++)
                    for (int at = 0; at < channels; at += LANES)
                        store(dmoving[row] + at, load(dall[motion.places[row]] + at));
                multiply(dolder, dolder, {image.data, in_older, motion.corners}, dmoving);
            }
        });
    dkernel.assign(transposed(total.some_rows(0, dkernel.columns)));
    layer.to_local_contrast(dkernel);
    std::copy_n(total[dkernel.columns], channels, dbias.floats());
}

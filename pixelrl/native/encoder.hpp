// The SmallEncoder of encoders/small.py, a few stacks at a time so that its maps stay in the cache.
#pragma once
#include "layers.hpp"

constexpr int COLOURS = 3, WINDOW = 4, PATCH = 3, KEYPOINTS = 16, STACKS_AT_ONCE = 4;

struct EncoderShape {
    int32_t frames, side, channels, patch_channels, branch;
    float contrast, sharpness;

    int grid() const { return (side / 2 - 1) / PATCH; }
    int places() const { return grid() * grid() * PATCH * PATCH; }
    int window() const { return frames * WINDOW * WINDOW * COLOURS; }
    int line() const { return side * COLOURS; }
    int bytes() const { return frames * side * line(); }
    int newest() const { return bytes() - side * line(); }

    // The convolution's places come patch by patch, which makes the patches rows of a plain matrix.
    Offsets in_patch_order(int down, int right) const {
        return stepped(PATCH, right,
                       stepped(PATCH, down, stepped(grid(), PATCH * right, stepped(grid(), PATCH * down))));
    }
    Offsets corners(int pair) const { return in_patch_order(2 * line() / pair, 2 * COLOURS / pair); }
    Offsets in_window(int depth, int pair) const {
        return stepped(WINDOW * COLOURS / pair, 1,
                       stepped(WINDOW, line() / pair, stepped(depth, side * line() / pair)));
    }
};

// Finds the places whose window differs between frames. At the others the convolution reads only the newest frame.
class Motion {
    const EncoderShape shape;
    const Offsets all_corners;
    std::vector<uint8_t> changed;

   public:
    Offsets places, corners;

    explicit Motion(const EncoderShape& shape)
        : shape(shape), all_corners(shape.corners(1)), changed(shape.side * shape.line()) {}

    // In any of `count` stacks. `corners` are in words of `pair` values.
    void find(const uint8_t* stacks, int count, int pair) {
        const int frame = changed.size(), line = shape.line();
        uint8_t* __restrict any = changed.data();
        std::fill_n(any, frame, 0);
        for (; count--; stacks += frame)
            for (int older = 1; older < shape.frames; older++, stacks += frame)
                for (int i = 0; i < frame; i++) any[i] |= stacks[i] ^ stacks[i + frame];
        for (int reach = line; reach < WINDOW * line; reach *= 2)
            for (int i = 0; i < frame - reach; i++) any[i] |= any[i + reach];

        int found = 0;
        places.resize(all_corners.size()), corners.resize(all_corners.size());
        for (size_t place = 0; place < all_corners.size(); place++) {
            uint32_t row[COLOURS];
            static_assert(sizeof row == WINDOW * COLOURS);
            std::memcpy(row, any + all_corners[place], sizeof row);
            places[found] = place, corners[found] = all_corners[place] / pair;
            found += (row[0] | row[1] | row[2]) != 0;
        }
        places.resize(found), corners.resize(found);
    }
};

class Encoder {
    struct Part {
        const uint8_t* stacks;
        int first, count;
        Matrix maps, heat;
    };
    const EncoderShape shape;
    const int places, flat;
    Dense stored, heat, patch, from_keypoints, from_patches;
    std::vector<float> ys, xs;
    std::vector<Part> parts;
    Matrix keypoints, patches, features;
    Normalised branches;

    // From the learned kernel to the one that reads raw levels. Being its own transpose, it maps gradients too.
    void to_local_contrast(const Matrix& kernel) const {
        constexpr int AREA = WINDOW * WINDOW;
        for (int channel = 0; channel < kernel.rows; channel++) {
            float *all = kernel[channel], *newest = all + kernel.columns - AREA * COLOURS, means[COLOURS] = {};
            for (int i = 0; i < AREA * COLOURS; i++) means[i % COLOURS] += newest[i] / AREA;
            for (int i = 0; i < AREA * COLOURS; i++) newest[i] -= means[i % COLOURS];
            for (int i = 0; i < kernel.columns; i++) all[i] /= shape.contrast;
        }
    }

    // Each frame less the next, and the newest as it is. All are exact in bfloat16.
    Matrix levels(const Part& part) const {
        const int bytes = shape.bytes(), frame = bytes / shape.frames;
        Matrix result(part.count, bytes, LANES);
        for (int row = 0; row < part.count; row++) {
            const uint8_t* __restrict from = part.stacks + size_t(row) * bytes;
            float* __restrict to = result[row];
            for (int i = 0; i < bytes - frame; i++) to[i] = from[i] - from[i + frame];
            for (int i = bytes - frame; i < bytes; i++) to[i] = from[i];
        }
        return result;
    }

    // Leaves the softmax over places in `heat`, not yet divided by its sum, whose inverse follows the keypoints.
    void locate(float* __restrict heat, float* __restrict found) const {
        for (int k = 0; k < KEYPOINTS; k += LANES) {
            Vec top = load(heat + k), total{}, y{}, x{};
            for (int place = 1; place < places; place++) {
                const Vec here = load(heat + place * KEYPOINTS + k);
                top = here > top ? here : top;
            }
            for (int place = 0; place < places; place++) {
                float* here = heat + place * KEYPOINTS + k;
                const Vec weight = exponential((load(here) - top) * shape.sharpness);
                store(here, weight);
                total += weight, y += weight * ys[place], x += weight * xs[place];
            }
            for (int lane = 0; lane < LANES; lane++) {
                found[2 * (k + lane)] = y[lane] / total[lane], found[2 * (k + lane) + 1] = x[lane] / total[lane];
                found[2 * KEYPOINTS + k + lane] = 1 / total[lane];
            }
        }
    }

    // Replaces what `locate` left in `heat` with its gradient.
    void locate_backward(float* __restrict heat, const float* found, const float* gradient) const {
        for (int k = 0; k < KEYPOINTS; k += LANES) {
            Vec dy, dx, centre;
            for (int lane = 0; lane < LANES; lane++) {
                const int at = 2 * (k + lane);
                const float scale = shape.sharpness * found[2 * KEYPOINTS + k + lane];
                dy[lane] = scale * gradient[at], dx[lane] = scale * gradient[at + 1];
                centre[lane] = dy[lane] * found[at] + dx[lane] * found[at + 1];
            }
            for (int place = 0; place < places; place++) {
                float* here = heat + place * KEYPOINTS + k;
                store(here, load(here) * (dy * ys[place] + dx * xs[place] - centre));
            }
        }
    }

   public:
    Encoder(const EncoderShape& shape, Parameters rest)
        : shape(shape), places(shape.places()), flat(shape.grid() * shape.grid() * shape.patch_channels),
          stored(Dense::linear(rest, shape.window(), shape.channels)),
          heat{rest.take(shape.channels * KEYPOINTS), {}, shape.channels, KEYPOINTS, Dense::OUTPUTS_FIRST},
          patch(Dense::linear(rest, PATCH * PATCH * shape.channels, shape.patch_channels)),
          from_keypoints(Dense::linear(rest, 2 * KEYPOINTS, shape.branch)),
          from_patches(Dense::linear(rest, flat, shape.branch)) {
        const float spacing = 2.f / (shape.grid() * PATCH - 1);
        for (int row : shape.in_patch_order(1, 0)) ys.push_back(row * spacing - 1);
        for (int column : shape.in_patch_order(0, 1)) xs.push_back(column * spacing - 1);
    }

    Matrix forward(const uint8_t* stacks, int count) {
        const Matrix kernel(shape.channels, shape.window());
        kernel.assign(stored.as_stored(stored.weight.weights));
        to_local_contrast(kernel);
        const Matrix factor = transposed(packed_along(kernel));
        const Offsets corners = shape.corners(PAIR), in_newest = shape.in_window(1, PAIR),
                      in_older = shape.in_window(shape.frames - 1, PAIR);
        const Matrix for_newest = factor.some_rows(in_older.size(), in_newest.size()), moving(places, shape.channels);
        Motion motion(shape);
        keypoints = Matrix(count, 3 * KEYPOINTS), patches = Matrix(count, flat);
        for (int first = 0; first < count; first += STACKS_AT_ONCE) {
            Part part{stacks + size_t(first) * shape.bytes(), first, std::min(STACKS_AT_ONCE, count - first), {}, {}};
            const Matrix images = packed_along(levels(part));
            part.maps = Matrix(part.count * places, shape.channels);
            for (int i = 0; i < part.count; i++) {
                const Matrix maps = part.maps.some_rows(i * places, places);
                multiply(maps, stored.start(), {images[i] + shape.newest() / PAIR, corners, in_newest}, for_newest);
                motion.find(part.stacks + i * shape.bytes(), 1, PAIR);
                const int moved = motion.places.size();
                multiply(moving.some_rows(0, moved), {}, {images[i], motion.corners, in_older}, factor);
                for (int row = 0; row < moved; row++) add(maps[motion.places[row]], moving[row], shape.channels);
            }
            rectify(part.maps, part.maps);
            part.heat = heat.forward(part.maps);
            for (int i = 0; i < part.count; i++) locate(part.heat[i * places], keypoints[first + i]);
            rectify(patches.some_rows(first, part.count), patch.forward(part.maps.reshaped(patch.inputs)));
            if (stored.weight.gradient) parts.push_back(part);
        }
        const Matrix both(count, 2 * shape.branch);
        both.some_columns(0, shape.branch).assign(from_keypoints.forward(keypoints.some_columns(0, 2 * KEYPOINTS)));
        both.some_columns(shape.branch, shape.branch).assign(from_patches.forward(patches));
        branches = Normalised(both.reshaped(shape.branch));
        features = Matrix(count, both.columns);
        for (int i = 0, size = count * both.columns; i < size; i += LANES)
            store(features.data + i, squashed(load(both.data + i, size - i)), size - i);
        return features;
    }

    void backward(const Matrix& gradient) {
        for (int i = 0; i < features.rows * features.columns; i++)
            gradient.data[i] *= 1 - features.data[i] * features.data[i];
        branches.backward(gradient.reshaped(shape.branch));
        const Matrix left = gradient.some_columns(0, shape.branch),
                     right = gradient.some_columns(shape.branch, shape.branch);
        from_keypoints.learn(keypoints.some_columns(0, 2 * KEYPOINTS), left);
        from_patches.learn(patches, right);
        const Matrix dkeypoints = from_keypoints.backward(left);
        const Matrix dpatches = keep_where_positive(from_patches.backward(right), patches);

        const Offsets corners = shape.corners(1), in_newest = shape.in_window(1, 1),
                      in_older = shape.in_window(shape.frames - 1, 1);
        const Matrix dkernel = Matrix(shape.window(), shape.channels).fill(0),
                     dolder = dkernel.some_rows(0, in_older.size()),
                     dnewest = dkernel.some_rows(in_older.size(), in_newest.size()),
                     dmoving = room_for_words(places, shape.channels);
        Motion motion(shape);
        for (; !parts.empty(); parts.pop_back()) {
            const Part& part = parts.back();
            const Matrix dpatch = dpatches.some_rows(part.first, part.count).reshaped(patch.outputs);
            patch.learn(part.maps.reshaped(patch.inputs), dpatch);
            const Matrix dmaps = patch.backward(dpatch).reshaped(shape.channels);
            for (int i = 0; i < part.count; i++)
                locate_backward(part.heat[i * places], keypoints[part.first + i], dkeypoints[part.first + i]);
            heat.learn(part.maps, part.heat);
            keep_where_positive(heat.backward(part.heat, dmaps), part.maps);
            add_rows(stored.bias.gradient, dmaps);
            const Matrix images = packed_across(levels(part)),
                         dy = packed_across(dmaps.reshaped(places * shape.channels));
            for (int i = 0; i < images.rows; i++) {
                const Matrix dall(dy[i], places, shape.channels);
                multiply(dnewest, dnewest, {images[i] + shape.newest(), in_newest, corners}, dall);
                motion.find(part.stacks + i * PAIR * shape.bytes(), std::min(PAIR, part.count - i * PAIR), 1);
                for (size_t row = 0; row < motion.places.size(); row++)
                    for (int at = 0; at < shape.channels; at += LANES)
                        store(dmoving[row] + at, load(dall[motion.places[row]] + at, shape.channels - at));
                multiply(dolder, dolder, {images[i], in_older, motion.corners}, dmoving);
            }
        }
        const Matrix kernel_gradient = stored.as_stored(stored.weight.gradient);
        kernel_gradient.assign(transposed(dkernel));
        to_local_contrast(kernel_gradient);
    }
};

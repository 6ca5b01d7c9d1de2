// The operations of the augment folder. Each takes uint8 stacks [count, frames, side, side, 3], and gives new ones.
#pragma once
#include "call.hpp"
#include "layers.hpp"

inline Vec lower(Vec a, Vec b) { return a < b ? a : b; }
inline Vec higher(Vec a, Vec b) { return a > b ? a : b; }
inline Vec within(Vec values, float most) { return lower(higher(values, Vec{}), Vec{} + most); }

inline void to_floats(float* __restrict to, const uint8_t* __restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] = from[i];
}

// To the nearest level, ties to even as in PyTorch: the sum has no room for a fraction, and ends in the level's bits.
inline void to_levels(uint8_t* __restrict to, const float* __restrict from, int count) {
    for (int i = 0; i < count; i++) {
        const float shifted = from[i] + 12582912.f;
        int32_t bits;
        std::memcpy(&bits, &shifted, sizeof bits);
        to[i] = std::clamp(bits - 0x4b400000, 0, 255);
    }
}

struct Stacks {
    const Tensor in, out;
    const int count, frames, side, area, size;

    explicit Stacks(Call& call)
        : in(call.take({ANY, ANY, ANY, ANY, COLOURS}, UINT8)),
          out(call.take({in[0], in[1], in[2], in[2], COLOURS}, UINT8)),
          count(in[0]),
          frames(in[1]),
          side(in[2]),
          area(side * side),
          size(frames * area * COLOURS) {
        require(in[3] == side, "images must be square");
    }

    // `change` gets a stack's number, its bytes, and where the result goes.
    template <class Change>
    void each(const Call& call, Change change) const {
        call.share_rows(count, 8, [&](int first, int some) {
            for (int index = first; index < first + some; index++)
                change(index, static_cast<const uint8_t*>(in.data) + size_t(index) * size,
                       static_cast<uint8_t*>(out.data) + size_t(index) * size);
        });
    }

    // The same, on a row for each colour that holds all the frames. A row ends in zeros, to a whole vector.
    template <class Change>
    void each_by_colour(const Call& call, Change change) const {
        each(call, [&](int index, const uint8_t* __restrict from, uint8_t* __restrict to) {
            const int pixels = frames * area;
            const Matrix planes(COLOURS, rounded_up(pixels, LANES));
            std::vector<uint8_t> levels(size);
            uint8_t* __restrict red = levels.data(), * __restrict green = red + pixels, * __restrict blue = green + pixels;
            for (int i = 0; i < pixels; i++)
                red[i] = from[3 * i], green[i] = from[3 * i + 1], blue[i] = from[3 * i + 2];
            planes.some_columns(pixels, planes.columns - pixels).fill(0);
            for (int colour = 0; colour < COLOURS; colour++) to_floats(planes[colour], red + colour * pixels, pixels);
            change(index, planes);
            for (int colour = 0; colour < COLOURS; colour++) to_levels(red + colour * pixels, planes[colour], pixels);
            for (int i = 0; i < pixels; i++) to[3 * i] = red[i], to[3 * i + 1] = green[i], to[3 * i + 2] = blue[i];
        });
    }
};

OPERATION(blended) {
    const Stacks stacks(call);
    const float* gains = call.take({stacks.count}).floats();
    const Tensor added = call.optional({stacks.count, stacks.side, stacks.side, COLOURS});
    stacks.each(call, [&](int index, const uint8_t* from, uint8_t* to) {
        const int size = stacks.area * COLOURS;
        const Matrix frame(1, size);
        for (int at = 0; at < stacks.size; at += size) {
            for (int i = 0; i < size; i++) frame.data[i] = gains[index] * from[at + i];
            if (added) add(frame.data, added.matrix()[index], size);
            to_levels(to + at, frame.data, size);
        }
    });
}

OPERATION(keyed) {
    const Stacks stacks(call);
    const Tensor pictures = call.take({stacks.count, stacks.frames, stacks.side, stacks.side, COLOURS}, UINT8);
    const float* keyed_rows = call.take({stacks.count}).floats();
    const float scale = 1 / call.number();
    stacks.each(call, [&](int index, const uint8_t* from, uint8_t* to) {
        const uint8_t* behind = static_cast<const uint8_t*>(pictures.data) + size_t(index) * stacks.size;
        const int frame = stacks.area * COLOURS;
        const int size = std::clamp(int(std::ceil(keyed_rows[index])), 0, stacks.side) * stacks.side * COLOURS;
        const Matrix rows(3, frame);
        float* __restrict levels = rows[0], * __restrict body = rows[1], * __restrict shown = rows[2];
        for (int at = 0; at < stacks.size; at += frame) {
            std::copy(from + at + size, from + at + frame, to + at + size);
            to_floats(levels, from + at, size);
            to_floats(shown, behind + at, size);
            for (int i = 0; i < size; i += COLOURS)
                body[i] = body[i + 1] = body[i + 2] = (levels[i] - levels[i + 2] / 2) * scale;
            // Sums of absolute values clamp without a branch, so that the compiler makes vectors of this loop.
            for (int i = 0; i < size; i++) {
                const float share = (std::abs(body[i]) - std::abs(body[i] - 1) + 1) / 2;
                levels[i] = levels[i] * (share + 0.5f - std::abs(share - 0.5f)) + shown[i] * (1 - share);
            }
            to_levels(to + at, levels, size);
        }
    });
}

OPERATION(mixed) {
    const Stacks stacks(call);
    const Matrix maps = call.take({stacks.count, COLOURS, COLOURS + 1}).matrix();
    stacks.each_by_colour(call, [&](int index, const Matrix& planes) {
        for (int at = 0; at < planes.columns; at += LANES) {
            const Vec red = load(planes[0] + at), green = load(planes[1] + at), blue = load(planes[2] + at);
            for (int c = 0; c < COLOURS; c++) {
                const float* shares = maps[index] + c * (COLOURS + 1);
                store(planes[c] + at, shares[0] * red + shares[1] * green + shares[2] * blue + shares[3]);
            }
        }
    });
}

OPERATION(tinted) {
    const Stacks stacks(call);
    const Tensor gains = call.take({stacks.count, ANY, ANY, COLOURS});
    require(gains[1] == gains[2], "the cells must form a square");
    const int side = stacks.side, cells = gains[1], size = stacks.area * COLOURS;
    std::vector<int> cell(side);
    for (int at = 0; at < side; at++) cell[at] = at * cells / side;
    stacks.each(call, [&](int index, const uint8_t* from, uint8_t* to) {
        const Matrix rows(3, size);
        float* __restrict levels = rows[0], * __restrict grey = rows[1], * __restrict gain = rows[2];
        const float* own = gains.matrix()[index];
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++)
                std::copy_n(own + (cell[y] * cells + cell[x]) * COLOURS, COLOURS, gain + (y * side + x) * COLOURS);
        for (int at = 0; at < stacks.size; at += size) {
            to_floats(levels, from + at, size);
            for (int i = 0; i < size; i += COLOURS)
                grey[i] = grey[i + 1] = grey[i + 2] = (levels[i] + levels[i + 1] + levels[i + 2]) / COLOURS;
            for (int i = 0; i < size; i++) grey[i] *= gain[i];
            to_levels(to + at, grey, size);
        }
    });
}

OPERATION(jittered) {
    const Stacks stacks(call);
    const Matrix factors = call.take({4, stacks.count}).matrix();
    auto grey = [](const Vec* rgb) { return 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2]; };
    stacks.each_by_colour(call, [&](int index, const Matrix& planes) {
        const float brightness = factors[0][index], contrast = factors[1][index], saturation = factors[2][index];
        // Hue is counted in sixths of the circle.
        const float turn = factors[3][index] / 1.047197551f;
        Vec rgb[COLOURS], total{};
        for (int at = 0; at < planes.columns; at += LANES) {
            for (int c = 0; c < COLOURS; c++)
                store(planes[c] + at, rgb[c] = within(brightness * load(planes[c] + at), 255));
            total += grey(rgb);
        }
        const float pull = (1 - contrast) * sum(total) / (stacks.frames * stacks.area);
        for (int at = 0; at < planes.columns; at += LANES) {
            for (int c = 0; c < COLOURS; c++) rgb[c] = within(contrast * load(planes[c] + at) + pull, 255);
            const Vec dull = (1 - saturation) * grey(rgb);
            for (Vec& colour : rgb) colour = within(saturation * colour + dull, 255);
            const Vec top = higher(higher(rgb[0], rgb[1]), rgb[2]), range = top - lower(lower(rgb[0], rgb[1]), rgb[2]);
            const Vec rise = top == rgb[0]   ? rgb[1] - rgb[2]
                             : top == rgb[1] ? rgb[2] - rgb[0] + 2 * range
                                             : rgb[0] - rgb[1] + 4 * range;
            const Vec hue = rise / higher(range, Vec{} + 1e-6f) + (turn - 6 * std::floor(turn / 6));
            for (int c = 0; c < COLOURS; c++) {
                Vec phase = hue + float(5 - 2 * c);
                phase = phase >= 12 ? phase - 12 : phase >= 6 ? phase - 6 : phase;
                store(planes[c] + at, top - range * within(lower(phase, 4 - phase), 1));
            }
        }
    });
}

// Each stack has a 2 x 3 matrix that takes a pixel (x, y) to its new place. What comes from outside is black.
OPERATION(warped) {
    const Stacks stacks(call);
    const Matrix matrices = call.take({stacks.count, 2, 3}).matrix();
    // One pixel of one frame, with a spare value. So each buffer has one float to spare.
    typedef float Pixel __attribute__((vector_size(16)));
    const int side = stacks.side, wide = side + 3, area = stacks.area;
    stacks.each(call, [&](int index, const uint8_t* from, uint8_t* to) {
        const float *m = matrices[index], scale = 1 / (m[0] * m[4] - m[1] * m[3]);
        std::vector<int> corners(area);
        std::vector<float> across(area), down(area);
        for (int y = 0; y < side; y++)
#pragma omp simd
            for (int x = 0; x < side; x++) {
                // In the image with its black border. A NaN ends up on that border too.
                float u = scale * (m[4] * (x - m[2]) - m[1] * (y - m[5])) + 1;
                float v = scale * (m[0] * (y - m[5]) - m[3] * (x - m[2])) + 1;
                u = u > 0 ? u : 0, v = v > 0 ? v : 0;
                u = u < side + 1 ? u : side + 1, v = v < side + 1 ? v : side + 1;
                corners[y * side + x] = (int(v) * wide + int(u)) * COLOURS;
                across[y * side + x] = u - int(u), down[y * side + x] = v - int(v);
            }
        std::vector<float> bordered(wide * wide * COLOURS + 1), result(area * COLOURS + 1);
        auto pixel = [&](int at) {
            Pixel values;
            std::memcpy(&values, &bordered[at], sizeof values);
            return values;
        };
        for (int at = 0; at < stacks.size; at += area * COLOURS) {
            for (int y = 0; y < side; y++)
                to_floats(&bordered[((y + 1) * wide + 1) * COLOURS], from + at + y * side * COLOURS, side * COLOURS);
            for (int i = 0; i < area; i++) {
                const int above = corners[i], below = above + wide * COLOURS;
                const Pixel top = pixel(above) + across[i] * (pixel(above + COLOURS) - pixel(above));
                const Pixel bottom = pixel(below) + across[i] * (pixel(below + COLOURS) - pixel(below));
                const Pixel mixed = top + down[i] * (bottom - top);
                std::memcpy(&result[i * COLOURS], &mixed, sizeof mixed);
            }
            to_levels(to + at, result.data(), area * COLOURS);
        }
    });
}

OPERATION(blurred) {
    const int reach = call.number();
    const Stacks stacks(call);
    const float* sigmas = call.take({stacks.count}).floats();
    require(reach >= 0, "the reach cannot be negative");
    const int side = stacks.side, line = side * COLOURS, taps = 2 * reach + 1;
    stacks.each(call, [&](int index, const uint8_t* from, uint8_t* to) {
        std::vector<float> weights(taps);
        for (int tap = 0; tap < taps; tap++)
            weights[tap] = std::exp(-0.5f * std::pow((tap - reach) / sigmas[index], 2.f));
        const float total = sum(weights.data(), taps);
        for (float& weight : weights) weight /= total;
        auto weigh = [&](float* out, const float* in, int count, int step) {
            for (int at = 0; at < count; at += LANES) {
                Vec sums{};
                for (int tap = 0; tap < taps; tap++) sums += weights[tap] * load(in + at + tap * step);
                store(out + at, sums);
            }
        };
        // With room to read and write whole vectors.
        const int width = line + 2 * reach * COLOURS;
        const Matrix bordered = Matrix(side + 2 * reach, width + LANES).fill(0),
                     rows = Matrix(2, width + 2 * LANES).fill(0);
        for (int at = 0; at < stacks.size; at += side * line) {
            for (int y = 0; y < bordered.rows; y++) {
                float *first = bordered[y] + reach * COLOURS, *after = first + line;
                to_floats(first, from + at + std::clamp(y - reach, 0, side - 1) * line, line);
                for (int i = 0; i < reach * COLOURS; i++)
                    first[-1 - i] = first[COLOURS - 1 - i], after[i] = after[i - COLOURS];
            }
            for (int y = 0; y < side; y++) {
                weigh(rows[0], bordered[y], width, bordered.stride);
                weigh(rows[1], rows[0], line, COLOURS);
                to_levels(to + at + y * line, rows[1], line);
            }
        }
    });
}

inline void to_sigmoid_levels(float* sums, int count) {
    for (int at = 0; at < count; at += LANES)
        store(sums + at, 255 / (1 + exponential(load(sums + at, count - at) * (-1 / 255.f))), count - at);
}

OPERATION(convolved) {
    const Stacks stacks(call);
    const Matrix kernels = call.take({stacks.count, COLOURS, COLOURS, 3, 3}).matrix();
    const int side = stacks.side, tall = side + 2;
    require(side >= 3, "images must be at least as large as the kernel");
    stacks.each_by_colour(call, [&](int index, const Matrix& planes) {
        const Matrix bordered = Matrix(COLOURS * tall, tall + LANES).fill(0);
        const float* kernel = kernels[index];
        const uint8_t* bytes = static_cast<const uint8_t*>(stacks.in.data) + size_t(index) * stacks.size;
        for (int at = 0; at < stacks.frames * stacks.area; at += stacks.area) {
            for (int c = 0; c < COLOURS; c++) {
                for (int y = 0; y < tall; y++) {
                    const float* from = planes[c] + at + std::clamp(y - 1, 0, side - 1) * side;
                    float* to = bordered[c * tall + y];
                    for (int x = 0; x < side; x += LANES) store(to + 1 + x, load(from + x, side - x));
                    to[0] = from[0], to[side + 1] = from[side - 1];
                }
            }
            // Three rows at once give enough sums that none waits for the one before. The last may overlap.
            for (int top = 0; top < side; top += 3) {
                const int y = std::min(top, side - 3), first = std::max(y - 1, 0), end = std::min(y + 4, side);
                const uint8_t* seen = bytes + (at + first * side) * COLOURS;
                if (at && !std::memcmp(seen, seen - stacks.area * COLOURS, (end - first) * side * COLOURS)) {
                    // Nothing has moved here since the frame before.
                    for (int c = 0; c < COLOURS; c++)
                        std::copy_n(planes[c] + at - stacks.area + y * side, 3 * side, planes[c] + at + y * side);
                    continue;
                }
                for (int x = 0; x < side; x += LANES) {
                    Vec sums[3][COLOURS];
#pragma GCC unroll 27
                    for (int tap = 0; tap < 27; tap++)
#pragma GCC unroll 3
                        for (int row = 0; row < 3; row++) {
                            const Vec levels = load(bordered[tap / 9 * tall + y + row + tap / 3 % 3] + x + tap % 3);
#pragma GCC unroll 3
                            for (int c = 0; c < COLOURS; c++)
                                sums[row][c] = (tap ? sums[row][c] : Vec{}) + kernel[27 * c + tap] * levels;
                        }
#pragma GCC unroll 9
                    for (int i = 0; i < 9; i++)
                        store(planes[i % 3] + at + (y + i / 3) * side + x, sums[i / 3][i % 3], side - x);
                }
                for (int c = 0; c < COLOURS; c++) to_sigmoid_levels(planes[c] + at + y * side, 3 * side);
            }
        }
    });
}

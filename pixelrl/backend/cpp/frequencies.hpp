// `without_frequencies` of augment/photometric.py. It finds the ring's part of each image, and takes that away.
#pragma once
#include "augmentations.hpp"

// A ring is the same on either side of both axes, so real waves serve for Fourier's. Row 2c is the cosine of c cycles,
// and row 2c + 1 its sine.
inline Matrix real_waves(int side) {
    const Matrix waves(2 * (side / 2 + 1), side);
    for (int cycles = 0; cycles <= side / 2; cycles++)
        for (int x = 0; x < side; x++) {
            const double angle = 2 * M_PI * cycles * x / side;
            const double size = std::sqrt((cycles && 2 * cycles < side ? 2. : 1.) / side);
            waves[2 * cycles][x] = size * std::cos(angle), waves[2 * cycles + 1][x] = size * std::sin(angle);
        }
    return waves;
}

class RingRemoval {
    const int side, frames, half, line, wide;
    const Matrix waves;
    // The waves as columns, with room to read whole vectors; and as rows of pixels, once for each colour.
    const Matrix columns, coloured;

    // A cosine is the same at a row and at its mirror image, and a sine is opposite. So the cosines need only those two
    // rows' sum, and the sines their difference. Each row of `folded` has all frames, and these two take turns.
    void fold(const Matrix& folded, const uint8_t* stack) const {
        for (int y = 0; y < half; y++)
            for (int frame = 0; frame < frames; frame++) {
                const int mirror = (side - y) % side, other = mirror != y, count = line;
                const uint8_t *__restrict upper = stack + (frame * side + y) * line,
                              *__restrict lower = stack + (frame * side + mirror) * line;
                float *__restrict sum = folded[2 * y] + frame * wide, *__restrict gap = sum + folded.stride;
                for (int i = 0; i < count; i++) sum[i] = upper[i] + (lower[i] & -other), gap[i] = upper[i] - lower[i];
                std::fill(sum + line, sum + wide, 0), std::fill(gap + line, gap + wide, 0);
            }
    }

    void subtract(uint8_t* to, const uint8_t* from, const Matrix& folded) const {
        const Matrix rest(1, side * line);
        for (int frame = 0; frame < frames; frame++, to += side * line) {
            for (int y = 0; y < side; y++, from += line) {
                const int upper = std::min(y, side - y), count = line;
                const float *sum = folded[2 * upper] + frame * wide, *gap = sum + folded.stride;
                const float sign = y == upper ? 1 : -1;
                float* __restrict row = rest.data + y * line;
                for (int i = 0; i < count; i++) row[i] = from[i] - sum[i] - sign * gap[i];
            }
            to_levels(to, rest.data, side * line);
        }
    }

    // `rows` holds what has 0, 1, 2... cycles down the image. The ring crosses each at only a few cycles along.
    void keep_the_ring(const Matrix& rows, float inner, float outer) const {
        const Matrix amounts(2 * frames * COLOURS, rounded_up(2 * half, LANES));
        const Offsets by_colour = stepped(COLOURS, 1, stepped(2 * frames, wide)), pixels = stepped(side, COLOURS),
                      by_frame = stepped(2 * frames, COLOURS * amounts.stride),
                      by_wave = stepped(COLOURS, amounts.stride, stepped(2 * half, 1));
        Offsets in_ring;
        // The ring holds from `first` cycles along to before `end`. Both only fall from one row to the next.
        for (int down = 0, first = half, end = half; down < rows.rows / 2; down++) {
            auto radius = [&](int along) { return std::sqrt(float(down * down + along * along)); };
            while (first && radius(first - 1) > inner) first--;
            while (end && radius(end - 1) > outer) end--;
            const int count = 2 * std::max(end - first, 0);
            const Matrix lines(rows[2 * down], 2 * frames, wide);
            for (int wave = 0; wave < count; wave += LANES)
                multiply_columns<9, 1>(amounts, {}, {lines.data, by_colour, pixels},
                                       {columns.data + 2 * first, side, columns.stride}, wave);
            in_ring.assign(by_wave.begin(), by_wave.begin() + count * COLOURS);
            multiply(lines, {}, {amounts.data, by_frame, in_ring},
                     {coloured[2 * first * COLOURS], count * COLOURS, wide});
        }
    }

   public:
    RingRemoval(int side, int frames)
        : side(side),
          frames(frames),
          half(side / 2 + 1),
          line(side * COLOURS),
          wide(rounded_up(line, LANES)),
          waves(real_waves(side)),
          columns(Matrix(side, waves.rows + LANES).fill(0)),
          coloured(Matrix(waves.rows * COLOURS, wide).fill(0)) {
        for (int wave = 0; wave < waves.rows; wave++)
            for (int x = 0; x < side; x++) {
                columns[x][wave] = waves[wave][x];
                for (int c = 0; c < COLOURS; c++) coloured[wave * COLOURS + c][x * COLOURS + c] = waves[wave][x];
            }
    }

    // The radii are in cycles an image.
    void operator()(const uint8_t* from, uint8_t* to, float inner, float outer) const {
        const int down = int(std::min<float>(half - 1, std::max(0.f, outer))) + 1;
        const Matrix folded(2 * half, frames * wide), spectrum(2 * down, frames * wide);
        const Offsets each_wave = stepped(down, 2 * side), each_row = stepped(half, 1);
        auto every_other = [](Matrix rows, int first) {
            rows.data = rows[first], rows.rows /= 2, rows.stride *= 2;
            return rows;
        };
        fold(folded, from);
        for (int sine : {0, 1})
            multiply(every_other(spectrum, sine), {}, {waves[sine], each_wave, each_row}, every_other(folded, sine));
        keep_the_ring(spectrum, inner, outer);
        for (int sine : {0, 1})
            multiply(every_other(folded, sine), {}, {waves[sine], each_row, each_wave}, every_other(spectrum, sine));
        subtract(to, from, folded);
    }
};

OPERATION(without_frequencies) {
    const Stacks stacks(call);
    const Matrix radii = call.take({2, stacks.count}).matrix();
    const RingRemoval remove(stacks.side, stacks.frames);
    stacks.each(call, [&](int index, const uint8_t* from, uint8_t* to) {
        remove(from, to, radii[0][index] * stacks.side, radii[1][index] * stacks.side);
    });
}

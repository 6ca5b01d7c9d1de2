// Matrices, and their products at the sizes where a library's fixed cost a call outweighs the arithmetic.
// With REDUCED, a product rounds its factors to bfloat16 and sums in float32. All else is float32.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>
#ifdef __SSE__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif

typedef float Vec __attribute__((vector_size(4 * LANES)));

inline int rounded_up(int count, int unit) { return (count + unit - 1) / unit * unit; }

// Lanes past `count` are read as zeros, and are not written.
inline Vec load(const float* from, int count = LANES) {
    Vec values{};
    if (count >= LANES) std::memcpy(&values, from, sizeof values);
#ifdef __AVX512F__
    else if (count > 0) values = _mm512_maskz_loadu_ps((1 << count) - 1, from);
#else
    else for (int lane = 0; lane < count; lane++) values[lane] = from[lane];
#endif
    return values;
}

inline void store(float* to, Vec values, int count = LANES) {
    if (count >= LANES) std::memcpy(to, &values, sizeof values);
#ifdef __AVX512F__
    else _mm512_mask_storeu_ps(to, (1 << count) - 1, values);
#else
    else for (int lane = 0; lane < count; lane++) to[lane] = values[lane];
#endif
}

// A copy shares the values, as a tensor does.
struct Matrix {
    std::shared_ptr<float[]> memory;
    float* data = nullptr;
    int rows = 0, columns = 0, stride = 0;

    Matrix() = default;
    Matrix(float* data, int rows, int columns) : data(data), rows(rows), columns(columns), stride(columns) {}
    Matrix(int rows, int columns, int spare = 0)
        : memory(new float[size_t(rows) * (columns + spare) + 16]),
          data(reinterpret_cast<float*>((reinterpret_cast<uintptr_t>(memory.get()) + 63) / 64 * 64)),
          rows(rows), columns(columns), stride(columns + spare) {}

    float* operator[](int row) const { return data + size_t(row) * stride; }
    Matrix block(int top, int height, int left, int width) const {
        Matrix part = *this;
        part.data = (*this)[top] + left, part.rows = height, part.columns = width;
        return part;
    }
    Matrix some_rows(int top, int height) const { return block(top, height, 0, columns); }
    Matrix some_columns(int left, int width) const { return block(0, rows, left, width); }
    // Of a matrix without gaps between its rows.
    Matrix reshaped(int width) const {
        Matrix same = *this;
        same.rows = int(size_t(rows) * columns / width), same.columns = same.stride = width;
        return same;
    }
    const Matrix& fill(float value) const {
        for (int row = 0; row < rows; row++) std::fill_n((*this)[row], columns, value);
        return *this;
    }
    // A shorter source is repeated.
    void assign(const Matrix& source) const {
        for (int row = 0; row < rows; row++) std::copy_n(source[row % source.rows], columns, (*this)[row]);
    }
};

// A factor is packed into words. A word holds PAIR neighbours in the dimension that the product sums over.
#if REDUCED && defined(__AVX512BF16__)
constexpr int PAIR = 2;
inline Vec rounded(Vec first, Vec second) { return (Vec)_mm512_cvtne2ps_pbh(second, first); }
inline Vec pair_along(const float* from, int count) {
    return rounded(load(from, count), load(from + LANES, count - LANES));
}
inline Vec pair_across(Vec upper, Vec lower) {
    typedef int16_t Halves __attribute__((vector_size(64)));
    constexpr Halves zip = {0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
                            8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    return (Vec)_mm512_permutexvar_epi16((__m512i)zip, (__m512i)rounded(upper, lower));
}
inline Vec accumulate(Vec sum, const float* word, Vec words) {
    return _mm512_dpbf16_ps(sum, (__m512bh)_mm512_set1_ps(*word), (__m512bh)words);
}
#else
constexpr int PAIR = 1;
// To the nearest bfloat16, ties to even, as the instruction does. It saves no time, but lets any CPU compare precisions.
inline Vec rounded(Vec values) {
    typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
    const Bits bits = (Bits)values;
    return REDUCED ? (Vec)((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000) : values;
}
inline Vec pair_along(const float* from, int count) { return rounded(load(from, count)); }
inline Vec pair_across(Vec upper, Vec) { return rounded(upper); }
inline Vec accumulate(Vec sum, const float* word, Vec words) { return sum + *word * words; }
#endif

inline int words_for(int count) { return (count + PAIR - 1) / PAIR; }

// Rows end in a whole vector, and are never a large power of two apart, where they would share cache sets.
inline Matrix room_for_words(int rows, int columns) {
    int stride = rounded_up(columns, LANES);
    return Matrix(rows, columns, stride - columns + (stride % 64 ? 0 : 16));
}

// For a product that sums along each row.
inline Matrix packed_along(const Matrix& source) {
    if (!REDUCED) return source;
    const int columns = source.columns;
    Matrix words = room_for_words(source.rows, words_for(columns));
    for (int row = 0; row < source.rows; row++) {
        const float* from = source[row];
        float* to = words[row];
        for (int at = 0; at < columns; at += PAIR * LANES) store(to + at / PAIR, pair_along(from + at, columns - at));
    }
    return words;
}

// For a product that sums across the rows.
inline Matrix packed_across(const Matrix& source) {
    const int columns = source.columns;
    if (!REDUCED && columns % LANES == 0 && source.stride % 64) return source;
    Matrix words = room_for_words(words_for(source.rows), columns);
    for (int row = 0; row < source.rows; row += PAIR) {
        const float *upper = source[row], *lower = row + 1 < source.rows ? source[row + 1] : nullptr;
        float* to = words[row / PAIR];
        for (int at = 0; at < columns; at += LANES)
            store(to + at, pair_across(load(upper + at, columns - at), lower ? load(lower + at, columns - at) : Vec{}));
    }
    return words;
}

template <int START, int... LANE>
inline Vec zipped(Vec even, Vec odd, std::integer_sequence<int, LANE...>) {
#ifdef __clang__
    return __builtin_shufflevector(even, odd, (START + LANE / 2 + LANE % 2 * LANES)...);
#else
    typedef int Order __attribute__((vector_size(4 * LANES)));
    return __builtin_shuffle(even, odd, Order{(START + LANE / 2 + LANE % 2 * LANES)...});
#endif
}

inline Matrix transposed(const Matrix& source) {
    constexpr auto lanes = std::make_integer_sequence<int, LANES>();
    Matrix result = room_for_words(source.columns, source.rows);
    for (int top = 0; top < source.rows; top += LANES)
        for (int left = 0; left < source.columns; left += LANES) {
            Vec square[LANES], next[LANES];
            for (int i = 0; i < LANES; i++)
                square[i] = top + i < source.rows ? load(source[top + i] + left, source.columns - left) : Vec{};
#pragma GCC unroll 4
            for (int round = 1; round < LANES; round *= 2) {
#pragma GCC unroll 8
                for (int i = 0; i < LANES / 2; i++) {
                    next[2 * i] = zipped<0>(square[i], square[i + LANES / 2], lanes);
                    next[2 * i + 1] = zipped<LANES / 2>(square[i], square[i + LANES / 2], lanes);
                }
                std::copy_n(next, LANES, square);
            }
            for (int i = 0; i < std::min(LANES, source.columns - left); i++) store(result[left + i] + top, square[i]);
        }
    return result;
}

using Offsets = std::vector<int>;

// Every sum of an offset and a multiple of `step`, with the multiples changing fastest.
inline Offsets stepped(int count, int step, const Offsets& outer = {0}) {
    Offsets offsets(outer.size() * count);
    for (size_t i = 0; i < outer.size(); i++)
        for (int j = 0; j < count; j++) offsets[i * count + j] = outer[i] + j * step;
    return offsets;
}

// The left factor's word (i, k) lies at rows[i] + depths[k], so it can be a transpose or an image's windows.
struct Left {
    const float* words;
    const Offsets &rows, &depths;
    // If given, the product's row i belongs in the result's row destinations[i].
    const int* destinations = nullptr;

    int destination(int row) const { return destinations ? destinations[row] : row; }
};

template <int ROWS, int VECTORS>
void multiply_columns(const Matrix& out, const Matrix& start, const Left& left, const Matrix& right, int column) {
    const int width = VECTORS == 1 ? out.columns - column : LANES, last = out.rows - 1;
    const int *const first_depth = left.depths.data(), *const last_depth = first_depth + left.depths.size();
    const size_t stride = right.stride;
    for (int top = 0; top <= last; top += ROWS) {
        Vec sums[ROWS][VECTORS];
        const float* words[ROWS];
        float* results[ROWS];
        // A short last tile repeats its last row.
#pragma GCC unroll 12
        for (int i = 0; i < ROWS; i++) {
            const int row = std::min(top + i, last);
            words[i] = left.words + left.rows[row];
            results[i] = out[left.destination(row)] + column;
            __builtin_prefetch(results[i], 1);
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++)
                sums[i][v] = start.data ? load(start[left.destination(row)] + column + v * LANES, width) : Vec{};
        }
        const float* line = right.data + column;
        for (const int* depth = first_depth; depth != last_depth; depth++, line += stride) {
            const ptrdiff_t offset = *depth;
#pragma GCC unroll 12
            for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
                for (int v = 0; v < VECTORS; v++)
                    sums[i][v] = accumulate(sums[i][v], words[i] + offset, load(line + v * LANES));
        }
#pragma GCC unroll 12
        for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++)
                store(results[i] + v * LANES, sums[i][v], width);
    }
}

// out = start + left x right. `start` may be empty, `out` itself, or one row with a stride of 0.
inline void multiply(const Matrix& out, const Matrix& start, const Left& left, const Matrix& right) {
    int column = 0;
    if constexpr (REGISTERS == 32)
        for (; column + 4 * LANES <= out.columns; column += 4 * LANES)
            multiply_columns<6, 4>(out, start, left, right, column);
    for (; column + 2 * LANES <= out.columns; column += 2 * LANES)
        multiply_columns<REGISTERS == 32 ? 8 : 6, 2>(out, start, left, right, column);
    for (; column < out.columns; column += LANES) multiply_columns<12, 1>(out, start, left, right, column);
}

// Of packed factors: left x right, and transpose(left) x right.
inline void multiply_along(const Matrix& out, const Matrix& start, const Matrix& left, const Matrix& right) {
    multiply(out, start, {left.data, stepped(left.rows, left.stride), stepped(left.columns, 1)}, right);
}

inline void multiply_across(const Matrix& out, const Matrix& start, const Matrix& left, const Matrix& right) {
    multiply(out, start, {left.data, stepped(left.columns, 1), stepped(left.rows, left.stride)}, right);
}

// Arithmetic on several pixels at once. Each lane of a Vec belongs to one pixel of a small tile.
#pragma once
#include <cmath>
#include <cstdint>
#include <cstring>
#ifdef __AVX__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

constexpr float NEVER = 1e30f;
constexpr float DEGREE = 3.14159265f / 180;

typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));  // a comparison gives -1 where it holds, and 0 elsewhere

inline Vec all(float value) { return value - Vec{}; }
inline Vec floats(Ints values) { return __builtin_convertvector(values, Vec); }
inline Ints truncated(Vec values) { return __builtin_convertvector(values, Ints); }
inline Vec least(Vec a, Vec b) { return a < b ? a : b; }
inline Vec most(Vec a, Vec b) { return a > b ? a : b; }
inline Vec magnitude(Vec values) { return most(values, -values); }
inline Vec safe_inverse(Vec values) { return 1 / (magnitude(values) > 1e-12f ? values : all(1e-12f)); }
// A NaN becomes `low`, so that the result is safe as an index.
inline Vec clamped(Vec values, float low, float high) { return least(most(values, all(low)), all(high)); }

inline Vec floored(Vec values) {
    const Vec whole = floats(truncated(values));
    return whole + floats(whole > values);
}

using Bits = uint64_t;

template <class Work>
inline void for_each_in(Bits bits, Work work) {
    for (; bits; bits &= bits - 1) work(__builtin_ctzll(bits));
}

inline Bits lanes_where(Ints holds) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask(__m512i(holds), __m512i(holds));
#elif defined(__AVX__)
    return _mm256_movemask_ps(__m256(holds));
#else
    return (holds[0] & 1) | (holds[1] & 2) | (holds[2] & 4) | (holds[3] & 8);
#endif
}

inline bool any(Ints holds) { return lanes_where(holds); }

inline Vec root(Vec values) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(values);
#elif defined(__AVX__)
    return _mm256_sqrt_ps(values);
#else
    return Vec{std::sqrt(values[0]), std::sqrt(values[1]), std::sqrt(values[2]), std::sqrt(values[3])};
#endif
}

inline Ints gathered(const int32_t* table, Ints indices) {
    Ints values;
    for (int lane = 0; lane < LANES; lane++) values[lane] = table[indices[lane]];
    return values;
}

// Of a base from 0 to 1, with the exponent rounded to a whole number.
inline Vec power(Vec base, float exponent) {
    Vec result = all(1);
    for (int bits = int(exponent + 0.5f); bits; bits >>= 1) {
        if (bits & 1) result *= base;
        base = base > 1e-4f ? base * base : Vec{};  // a CPU is slow with numbers that have nearly vanished
    }
    return result;
}

// A point, a direction or a colour: one, or one for each lane.
template <class T>
struct Triple {
    T x, y, z;
};
using One = Triple<float>;
using Many = Triple<Vec>;

template <class T>
inline Triple<T> triple(T x, T y, T z) { return {x, y, z}; }
inline One one(const float* values) { return {values[0], values[1], values[2]}; }
inline Many many(One a) { return {all(a.x), all(a.y), all(a.z)}; }
inline Many many(const Many& a) { return a; }
inline One in_lane(const Many& a, int lane) { return {a.x[lane], a.y[lane], a.z[lane]}; }
inline void put(Many& into, int lane, One a) { into.x[lane] = a.x, into.y[lane] = a.y, into.z[lane] = a.z; }

template <class A, class B>
inline auto operator+(const Triple<A>& a, const Triple<B>& b) { return triple(a.x + b.x, a.y + b.y, a.z + b.z); }
template <class A, class B>
inline auto operator-(const Triple<A>& a, const Triple<B>& b) { return triple(a.x - b.x, a.y - b.y, a.z - b.z); }
template <class A, class B>
inline auto operator*(const Triple<A>& a, const Triple<B>& b) { return triple(a.x * b.x, a.y * b.y, a.z * b.z); }
template <class A, class B>
inline auto operator*(const Triple<A>& a, B factor) { return triple(a.x * factor, a.y * factor, a.z * factor); }
template <class A, class B>
inline auto dot(const Triple<A>& a, const Triple<B>& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

template <class A, class B>
inline auto cross(const Triple<A>& a, const Triple<B>& b) {
    return triple(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

inline Many chosen(Ints holds, const Many& a, const Many& b) {
    return {holds ? a.x : b.x, holds ? a.y : b.y, holds ? a.z : b.z};
}
inline One unit(One a) { return a * (1 / std::sqrt(dot(a, a))); }
inline Many unit(const Many& a) { return a * (1 / root(dot(a, a) + 1e-30f)); }
inline Many saturated(const Many& a) { return {clamped(a.x, 0, 1), clamped(a.y, 0, 1), clamped(a.z, 0, 1)}; }

// The AVX-512 instructions that the operations use, in plain C++, so that any CPU can test that build.
#pragma once
#include <cstdint>
#include <cstring>

typedef float __m512 __attribute__((vector_size(64)));
typedef long long __m512i __attribute__((vector_size(64)));
typedef uint16_t __m512bh __attribute__((vector_size(64)));
typedef uint32_t __m512u __attribute__((vector_size(64)));
typedef uint16_t __m256i __attribute__((vector_size(32), aligned(1), may_alias));

#define LANEWISE(Type, count, value) \
    Type result{};                   \
    for (int i = 0; i < count; i++) result[i] = value

inline uint16_t to_bfloat16(uint32_t bits) { return (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }
inline unsigned _mm_getcsr() { return 0; }
inline void _mm_setcsr(unsigned) {}
inline __m512 _mm512_set1_ps(float value) {
    LANEWISE(__m512, 16, value);
    return result;
}
inline __m512i _mm512_set1_epi16(short value) {
    LANEWISE(__m512bh, 32, value);
    return (__m512i)result;
}
inline __m256i _mm256_loadu_si256(const void* from) {
    __m256i result;
    std::memcpy(&result, from, 32);
    return result;
}
inline __m512i _mm512_cvtepu16_epi32(__m256i x) {
    LANEWISE(__m512u, 16, x[i]);
    return (__m512i)result;
}
inline __m512i _mm512_slli_epi32(__m512i x, int bits) { return (__m512i)((__m512u)x << bits); }
inline __m512 _mm512_maskz_loadu_ps(unsigned mask, const float* from) {
    LANEWISE(__m512, 16, mask >> i & 1 ? from[i] : 0);
    return result;
}
inline void _mm512_mask_storeu_ps(float* to, unsigned mask, __m512 x) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) to[i] = x[i];
}
inline float _mm512_reduce_add_ps(__m512 x) {
    float total = 0;
    for (int i = 0; i < 16; i++) total += x[i];
    return total;
}
inline __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
    LANEWISE(__m512bh, 32, to_bfloat16(((__m512u)(i < 16 ? low : high))[i % 16]));
    return result;
}
inline __m512i _mm512_permutexvar_epi16(__m512i order, __m512i x) {
    LANEWISE(__m512bh, 32, ((__m512bh)x)[((__m512bh)order)[i]]);
    return (__m512i)result;
}
inline __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a, __m512bh b) {
    const __m512u x = (__m512u)a, y = (__m512u)b;
    return sum + (__m512)(x & 0xffff0000) * (__m512)(y & 0xffff0000) + (__m512)(x << 16) * (__m512)(y << 16);
}
inline uint32_t _mm512_test_epi16_mask(__m512i a, __m512i b) {
    uint32_t mask = 0;
    for (int i = 0; i < 32; i++) mask |= uint32_t(((__m512bh)(a & b))[i] != 0) << i;
    return mask;
}
inline __m512i _mm512_maskz_mov_epi16(uint32_t mask, __m512i x) {
    LANEWISE(__m512bh, 32, mask >> i & 1 ? ((__m512bh)x)[i] : 0);
    return (__m512i)result;
}

// Sets of a scene's shapes, and of its lights, with a bit for each.
#pragma once
#include "lanes.hpp"

constexpr int MOST_SHAPES = 512;
constexpr int MOST_LIGHTS = 8;  // as in OpenGL

struct Set {
    static constexpr int WORDS = MOST_SHAPES / 64;
    Bits words[WORDS] = {};

    void add(int index) { words[index / 64] |= Bits(1) << index % 64; }
    bool has(int index) const { return words[index / 64] >> index % 64 & 1; }
    Set without(int index) const {
        Set rest = *this;
        rest.words[index / 64] &= ~(Bits(1) << index % 64);
        return rest;
    }

    explicit operator bool() const {
        Bits any = 0;
        for (Bits word : words) any |= word;
        return any;
    }
    Set operator|(const Set& other) const { return joined(other, [](Bits a, Bits b) { return a | b; }); }
    Set operator&(const Set& other) const { return joined(other, [](Bits a, Bits b) { return a & b; }); }
    Set operator~() const { return joined(*this, [](Bits a, Bits) { return ~a; }); }

  private:
    template <class Join>
    Set joined(const Set& other, Join join) const {
        Set result;
        for (int word = 0; word < WORDS; word++) result.words[word] = join(words[word], other.words[word]);
        return result;
    }
};

template <class Work>
inline void for_each_in(const Set& set, Work work) {
    for (int word = 0; word < Set::WORDS; word++) for_each_in(set.words[word], [&](int bit) { work(64 * word + bit); });
}

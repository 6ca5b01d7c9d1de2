// Triangles in a tree of boxes, so that a ray is tried against a few of many thousands.
//
// They are mostly smaller than a pixel, so neighbouring rays soon part ways. Each ray therefore goes down alone, and
// the lanes of a Vec hold a node's boxes or a leaf's triangles.
#pragma once
#include <algorithm>
#include <array>
#include <vector>

#include "lanes.hpp"

struct Box {
    One low{NEVER, NEVER, NEVER}, high{-NEVER, -NEVER, -NEVER};

    void take_in(One from, One to) {
        low = {std::min(low.x, from.x), std::min(low.y, from.y), std::min(low.z, from.z)};
        high = {std::max(high.x, to.x), std::max(high.y, to.y), std::max(high.z, to.z)};
    }
};

// Where each ray first is inside each box, if that is between `from` and `until`. Either may be one, or one a lane.
template <class Corner, class Ray>
inline Vec box_entry(const Corner& low, const Corner& high, const Ray& start, const Ray& inverse, Vec from, Vec until) {
    const Many a = (low - start) * inverse, b = (high - start) * inverse;
    const Vec enters = most(most(least(a.x, b.x), least(a.y, b.y)), most(least(a.z, b.z), from));
    const Vec leaves = least(least(most(a.x, b.x), most(a.y, b.y)), least(most(a.z, b.z), until));
    return enters <= leaves ? enters : all(NEVER);
}

using Corners = std::array<int, 3>;  // a triangle's places in an array

class Tree {
    struct Node {
        Many low, high;
        int count, children[LANES];  // a node's number, or the complement of a leaf's
    };
    struct Leaf {
        Many first, side, other_side;
    };
    struct Placed {
        float centre[3];
        int triangle;
    };
    struct Part {
        Placed* first;
        int count;
    };
    static constexpr int MOST_WAITING = 32 * LANES;
    static constexpr float OVERLAP = 1e-4f;  // or rounding could let a ray through between two triangles

    std::vector<Node> nodes;
    std::vector<Leaf> leaves;
    std::vector<int> numbers;  // of the triangle in each lane of each leaf
    std::vector<std::array<Ints, 3>> offsets;  // of each leaf's corners in the vertices

  public:
    Box box;

    // It is shaped for these vertices. Call `fit` before using it.
    Tree(const std::vector<Corners>& triangles, const float* vertices) {
        std::vector<Placed> placed;
        for (const Corners& each : triangles) {
            const One sum = one(vertices + 3 * each[0]) + one(vertices + 3 * each[1]) + one(vertices + 3 * each[2]);
            placed.push_back({{sum.x, sum.y, sum.z}, int(placed.size())});
        }
        add_node({placed.data(), int(placed.size())});
        leaves.resize(numbers.size() / LANES), offsets.resize(leaves.size());
        for (size_t at = 0; at < numbers.size(); at++)
            for (int i = 0; i < 3; i++) offsets[at / LANES][i][at % LANES] = 3 * triangles[numbers[at]][i];
    }

    // Call this whenever the vertices have moved.
    void fit(const float* vertices) { box = fitted(0, vertices); }

    // For each ray that meets a triangle's front between `from` and `until`, it sets `until` and `met` to the nearest.
    void meet(const Many& start, const Many& way, Vec from, Vec& until, Ints& met) const {
        walk(start, way, from, until, [&](int ray, int leaf, Vec along, Ints within, Ints from_the_front) {
            for_each_in(lanes_where(within & from_the_front), [&](int lane) {
                if (along[lane] < until[ray]) until[ray] = along[lane], met[ray] = numbers[leaf * LANES + lane];
            });
        });
    }

    // Whether each ray meets either side of a triangle before `until`.
    Ints blocks(const Many& start, const Many& way, Vec until) const {
        Ints blocked{};
        walk(start, way, Vec{}, until, [&](int ray, int, Vec, Ints within, Ints) {
            if (any(within)) blocked[ray] = -1, until[ray] = -1;
        });
        return blocked;
    }

  private:
    // Cut it across the axis on which it is most spread out, so that the first half fills whole leaves or nodes.
    static Part cut_off_half(Part& part, int unit) {
        Box spread;
        Placed* const end = part.first + part.count;
        std::for_each(part.first, end, [&](const Placed& each) { spread.take_in(one(each.centre), one(each.centre)); });
        const One sides = spread.high - spread.low;
        const int axis = sides.x > std::max(sides.y, sides.z) ? 0 : sides.y > sides.z ? 1 : 2;
        const auto is_before = [&](const Placed& a, const Placed& b) { return a.centre[axis] < b.centre[axis]; };
        part.count = (part.count + unit - 1) / unit / 2 * unit;
        Placed* const middle = part.first + part.count;
        std::nth_element(part.first, middle, end, is_before);
        return {middle, int(end - middle)};
    }

    int add_node(Part whole) {
        int most_in_a_child = LANES;
        while (most_in_a_child * LANES < whole.count) most_in_a_child *= LANES;
        std::vector<Part> parts{whole};
        for (size_t at = 0; at < parts.size(); at++)
            while (parts[at].count > most_in_a_child) parts.push_back(cut_off_half(parts[at], most_in_a_child));
        const int number = nodes.size();
        nodes.emplace_back();
        for (Part part : parts) {
            const int child = part.count > LANES ? add_node(part) : ~add_leaf(part);
            nodes[number].children[nodes[number].count++] = child;
        }
        return number;
    }

    // Spare lanes repeat its last triangle.
    int add_leaf(Part part) {
        for (int lane = 0; lane < LANES; lane++) numbers.push_back(part.first[std::min(lane, part.count - 1)].triangle);
        return numbers.size() / LANES - 1;
    }

    Box fitted(int number, const float* vertices) {
        Box whole;
        if (number < 0) {
            Many at[3];
            for (int i = 0; i < 3; i++) {
                for (int lane = 0; lane < LANES; lane++) {
                    const One corner = one(vertices + offsets[~number][i][lane]);
                    put(at[i], lane, corner), whole.take_in(corner, corner);
                }
            }
            leaves[~number] = {at[0], at[1] - at[0], at[2] - at[0]};
            return whole;
        }
        Node& node = nodes[number];
        for (int lane = 0; lane < node.count; lane++) {
            const Box part = fitted(node.children[lane], vertices);
            put(node.low, lane, part.low), put(node.high, lane, part.high), whole.take_in(part.low, part.high);
        }
        return whole;
    }

    // It goes into the nearer boxes first. `found` is told what each ray meets in a leaf, and may shorten `until`.
    template <class Found>
    void walk(const Many& starts, const Many& ways, Vec from, const Vec& until, Found found) const {
        const Many inverses{safe_inverse(ways.x), safe_inverse(ways.y), safe_inverse(ways.z)};
        for_each_in(lanes_where(box_entry(box.low, box.high, starts, inverses, from, until) < NEVER), [&](int ray) {
            const One start = in_lane(starts, ray), way = in_lane(ways, ray), inverse = in_lane(inverses, ray);
            struct {
                int number;
                float entry;
            } waiting[MOST_WAITING];
            waiting[0] = {0, from[ray]};
            for (int count = 1; count;) {
                const auto [number, entry] = waiting[--count];
                if (entry > until[ray]) continue;
                if (number < 0) {  // by Möller and Trumbore's method
                    const Leaf& leaf = leaves[~number];
                    const Many offset = start - leaf.first, turned = cross(offset, way);
                    const Many up = cross(leaf.side, leaf.other_side);
                    const Vec approach = -dot(way, up), scale = 1 / approach, along = dot(offset, up) * scale;
                    const Vec u = dot(leaf.other_side, turned) * scale, v = -dot(leaf.side, turned) * scale;
                    const Ints inside = (u >= -OVERLAP) & (v >= -OVERLAP) & (u + v <= 1 + OVERLAP);
                    found(ray, ~number, along, inside & (along > from[ray]) & (along < until[ray]), approach > 0);
                    continue;
                }
                const Node& node = nodes[number];
                const Vec entries = box_entry(node.low, node.high, start, inverse, all(from[ray]), all(until[ray]));
                const int first = count;
                for_each_in(lanes_where(entries < NEVER) & ((1 << node.count) - 1), [&](int lane) {
                    int at = count++;
                    for (; at > first && waiting[at - 1].entry < entries[lane]; at--) waiting[at] = waiting[at - 1];
                    waiting[at] = {node.children[lane], entries[lane]};
                });
            }
        });
    }
};

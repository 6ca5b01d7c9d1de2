// A surface of triangles. They are sorted into a tree of boxes, so a ray is tried against a few of many thousands.
#pragma once
#include <algorithm>
#include <vector>

#include "lanes.hpp"

// Where a triangle's corners are in a mesh's three arrays.
struct Face {
    int vertices[3], normals[3], texcoords[3];
};

// The triangle that each lane's ray has met.
struct Triangles {
    Many corners[3], normals[3], texcoords[3];

    Many facing() const { return cross(corners[1] - corners[0], corners[2] - corners[0]); }

    // Of three values at the corners, for a point in the triangle's plane.
    Many blend(const Many (&values)[3], const Many& point) const {
        const Many up = facing(), offset = point - corners[0];
        const Vec inverse = 1 / (dot(up, up) + 1e-36f);
        const Vec second = dot(cross(offset, corners[2] - corners[0]), up) * inverse;
        const Vec third = dot(cross(corners[1] - corners[0], offset), up) * inverse;
        return values[0] * (1 - second - third) + values[1] * second + values[2] * third;
    }
};

class Mesh {
    struct Box {
        One low{NEVER, NEVER, NEVER}, high{-NEVER, -NEVER, -NEVER};

        void take_in(One from, One to) {
            low = {std::min(low.x, from.x), std::min(low.y, from.y), std::min(low.z, from.z)};
            high = {std::max(high.x, to.x), std::max(high.y, to.y), std::max(high.z, to.z)};
        }
    };
    // It holds `count` faces from `first`, or if that is 0 the nodes `first` and `first + 1`, in order along `axis`.
    struct Node {
        Box box;
        int32_t first;
        int16_t count, axis;
    };
    struct Placed {
        float centre[3];
        Face face;
    };
    static constexpr int FACES_IN_A_LEAF = 4, MOST_DEPTH = 64;
    static constexpr float OVERLAP = 1e-4f;  // or rounding could let a ray through between two triangles

    std::vector<Node> nodes;
    std::vector<Face> faces;

  public:
    // The arrays are not copied. Without `normals` each triangle is flat.
    const float *vertices, *normals, *texcoords;
    bool has_creases;  // whether a corner takes its triangle's normal where its own is far from that

    Mesh(const std::vector<Face>& given, const float* vertices, const float* normals, const float* texcoords,
         bool has_creases)
        : nodes(1), vertices(vertices), normals(normals), texcoords(texcoords), has_creases(has_creases) {
        std::vector<Placed> placed;
        for (const Face& face : given) {
            const One sum = corner(face, 0) + corner(face, 1) + corner(face, 2);
            placed.push_back({{sum.x, sum.y, sum.z}, face});
        }
        split(0, placed, 0, placed.size());
        for (const Placed& each : placed) faces.push_back(each.face);
        fit_boxes();
    }

    One centre() const { return (nodes[0].box.low + nodes[0].box.high) * 0.5f; }
    One half_sides() const { return (nodes[0].box.high - nodes[0].box.low) * 0.5f; }

    // Call this after the vertices have moved.
    void fit_boxes() {
        for (auto node = nodes.rbegin(); node != nodes.rend(); node++) {
            Box box;
            for (int index = node->first; index < node->first + node->count; index++)
                for (int i = 0; i < 3; i++) box.take_in(corner(faces[index], i), corner(faces[index], i));
            for (int child = node->first; !node->count && child < node->first + 2; child++)
                box.take_in(nodes[child].box.low, nodes[child].box.high);
            node->box = box;
        }
    }

    // For each ray that meets a triangle's front between `from` and `until`, it sets `until` and `met` to the nearest.
    void meet(const Many& start, const Many& way, Vec from, Vec& until, Ints& met) const {
        walk(start, way, from, until, [&](int face, Vec along, Ints within, Ints from_the_front) {
            const Ints nearer = within & from_the_front;
            until = nearer ? along : until, met = nearer ? face - Ints{} : met;
        });
    }

    // Whether each ray meets either side of a triangle before `until`.
    Ints blocks(const Many& start, const Many& way, Vec until) const {
        Ints blocked{};
        walk(start, way, Vec{}, until, [&](int, Vec, Ints within, Ints) {
            blocked |= within, until = within ? all(-1) : until;
        });
        return blocked;
    }

    Triangles triangles(Ints met, Ints wanted) const {
        Triangles found{};
        const auto put = [](Many& into, int lane, One a) { into.x[lane] = a.x, into.y[lane] = a.y, into.z[lane] = a.z; };
        for (int lane = 0; lane < LANES; lane++) {
            for (int i = 0; wanted[lane] && i < 3; i++) {
                const Face& face = faces[met[lane]];
                put(found.corners[i], lane, corner(face, i));
                if (normals) put(found.normals[i], lane, one(normals + 3 * face.normals[i]));
                if (!texcoords) continue;
                const float* place = texcoords + 2 * face.texcoords[i];
                put(found.texcoords[i], lane, {place[0], place[1], 0});
            }
        }
        if (!has_creases) return found;
        const Many flat = unit(found.facing());
        for (Many& normal : found.normals) normal = chosen(dot(normal, flat) < 0.8f, flat, normal);
        return found;
    }

  private:
    One corner(const Face& face, int i) const { return one(vertices + 3 * face.vertices[i]); }

    // Halve the faces along the axis on which they are most spread out.
    void split(int node, std::vector<Placed>& placed, int first, int count) {
        if (count <= FACES_IN_A_LEAF) {
            nodes[node] = {{}, first, int16_t(count), 0};
            return;
        }
        const auto begin = placed.begin() + first;
        Box spread;
        std::for_each(begin, begin + count, [&](const Placed& a) { spread.take_in(one(a.centre), one(a.centre)); });
        const One sides = spread.high - spread.low;
        const int16_t axis = sides.x > std::max(sides.y, sides.z) ? 0 : sides.y > sides.z ? 1 : 2;
        const auto is_before = [&](const Placed& a, const Placed& b) { return a.centre[axis] < b.centre[axis]; };
        std::nth_element(begin, begin + count / 2, begin + count, is_before);
        const int children = nodes.size();
        nodes.resize(children + 2);
        nodes[node] = {{}, children, 0, axis};
        split(children, placed, first, count / 2);
        split(children + 1, placed, first + count / 2, count - count / 2);
    }

    // The rays go down the tree together, the nearer half first. `found` may shorten `until`.
    template <class Found>
    void walk(const Many& start, const Many& way, Vec from, const Vec& until, Found found) const {
        const Many inverse{safe_inverse(way.x), safe_inverse(way.y), safe_inverse(way.z)};
        const bool backwards[] = {way.x[0] < 0, way.y[0] < 0, way.z[0] < 0};
        int waiting[MOST_DEPTH] = {0};
        for (int count = 1; count;) {
            const Node& node = nodes[waiting[--count]];
            const Many low = (node.box.low - start) * inverse, high = (node.box.high - start) * inverse;
            const Vec enters = most(most(least(low.x, high.x), least(low.y, high.y)), most(least(low.z, high.z), from));
            const Vec leaves = least(least(most(low.x, high.x), most(low.y, high.y)), least(most(low.z, high.z), until));
            if (!any(enters <= leaves)) continue;
            if (!node.count) {
                waiting[count++] = node.first + !backwards[node.axis];
                waiting[count++] = node.first + backwards[node.axis];
            }
            for (int face = node.first; face < node.first + node.count; face++) {  // by Möller and Trumbore's method
                const One first = corner(faces[face], 0);
                const One side = corner(faces[face], 1) - first, other_side = corner(faces[face], 2) - first;
                const Many offset = start - first, turned = cross(offset, way);
                const One up = cross(side, other_side);
                const Vec approach = -dot(way, up), scale = 1 / approach, along = dot(offset, up) * scale;
                const Vec u = dot(other_side, turned) * scale, v = -dot(side, turned) * scale;
                const Ints inside = (u >= -OVERLAP) & (v >= -OVERLAP) & (u + v <= 1 + OVERLAP);
                found(face, along, inside & (along > from) & (along < until), approach > 0);
            }
        }
    }
};

// A surface of triangles, with the normals and the places on a texture that it has at their corners.
#pragma once
#include "tree.hpp"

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

// Some values, and which of them each triangle has at its corners. The values are not copied, and may be null.
struct AtCorners {
    const float* values = nullptr;
    std::vector<Corners> triangles{};
};

struct Mesh {
    AtCorners vertices, normals, texcoords;
    bool has_creases;  // whether a corner takes its triangle's normal where its own is far from that, or missing
    Tree tree{vertices.triangles, vertices.values};

    One centre() const { return (tree.box.low + tree.box.high) * 0.5f; }
    One half_sides() const { return (tree.box.high - tree.box.low) * 0.5f; }

    Mesh& place(const float* values) {
        tree.fit(vertices.values = values);
        return *this;
    }

    Triangles triangles(Ints met, Ints wanted) const {
        Triangles found{};
        for_each_in(lanes_where(wanted), [&](int lane) {
            for (int i = 0; i < 3; i++) {
                const auto at = [&](const AtCorners& own, int size) {
                    return own.values + size * own.triangles[met[lane]][i];
                };
                put(found.corners[i], lane, one(at(vertices, 3)));
                if (normals.values) put(found.normals[i], lane, one(at(normals, 3)));
                if (texcoords.values) put(found.texcoords[i], lane, {at(texcoords, 2)[0], at(texcoords, 2)[1], 0});
            }
        });
        if (!has_creases) return found;
        const Many flat = unit(found.facing());
        for (Many& normal : found.normals) normal = chosen(dot(normal, flat) < 0.8f, flat, normal);
        return found;
    }
};

// Where a ray meets one of MuJoCo's shapes, and which way the surface faces there.
#pragma once
#include "meshes.hpp"

// A part of a ray, from one multiple of its direction to another. It is empty if `from` exceeds `to`.
struct Stretch {
    Vec from, to;
    Stretch operator&(const Stretch& other) const { return {most(from, other.from), least(to, other.to)}; }
    Vec entry() const { return from <= to ? from : all(NEVER); }
};

inline Stretch within_slab(Vec start, Vec direction, float half_width) {
    const Vec inverse = safe_inverse(direction);
    const Vec middle = -start * inverse, half = magnitude(half_width * inverse);
    return {middle - half, middle + half};
}

// With z at 0 in both `start` and `direction`, the ball is an endless cylinder.
inline Stretch within_ball(const Many& start, const Many& direction, float radius) {
    const Vec inverse = 1 / most(dot(direction, direction), all(1e-12f)), middle = -dot(start, direction) * inverse;
    const Many nearest = start + direction * middle;
    const Vec room = radius * radius - dot(nearest, nearest), half = root(most(room, Vec{}) * inverse);
    return {room >= 0 ? middle - half : all(NEVER), middle + half};
}

inline Many level(const Many& a) { return {a.x, a.y, Vec{}}; }

struct Shape {
    const mjvGeom* geom;
    const Mesh* mesh;  // null for a simple shape
    One centre, size, axes[3];
    One squares;  // the sides of those that MuJoCo cuts a plane into
    float opacity;

    Shape() = default;
    Shape(const mjvGeom& own, const Mesh* mesh, One eye, float far)
        : geom(&own), mesh(mesh), centre(one(own.pos)), size(one(own.size)), opacity(own.rgba[3]) {
        for (int axis = 0; axis < 3; axis++) axes[axis] = {own.mat[axis], own.mat[3 + axis], own.mat[6 + axis]};
        if (own.type == mjGEOM_SKIN) centre = {}, axes[0] = {1, 0, 0}, axes[1] = {0, 1, 0}, axes[2] = {0, 0, 1};
        if (!is_plane()) return;
        if (dot(eye - centre, axes[2]) < 0) opacity *= 0.3f;  // as MuJoCo shows it from behind
        cut(size.x, squares.x, own.texrepeat[0], far), cut(size.y, squares.y, own.texrepeat[1], far);
    }

    static bool is_known(const mjvGeom& geom) {
        const bool is_simple_solid = geom.type >= mjGEOM_SPHERE && geom.type <= mjGEOM_BOX;
        return geom.type == mjGEOM_PLANE || is_simple_solid || Meshes::has(geom);
    }

    bool is_endless() const { return is_plane() && !geom->size[0] && !geom->size[1]; }
    bool is_mirror() const { return (is_plane() || geom->type == mjGEOM_BOX) && is_opaque() && geom->reflectance > 0; }
    // A box is a mirror on its top alone.
    One middle_of_mirror() const { return is_plane() ? centre : centre + axes[2] * size.z; }
    bool is_plane() const { return geom->type == mjGEOM_PLANE; }
    bool is_opaque() const { return opacity >= 0.995f; }

    template <class T>
    Triple<T> to_own(const Triple<T>& a) const { return {dot(a, axes[0]), dot(a, axes[1]), dot(a, axes[2])}; }
    template <class T>
    Triple<T> to_world(const Triple<T>& a) const { return axes[0] * a.x + axes[1] * a.y + axes[2] * a.z; }

    // The multiple of `direction` at which a ray enters it. A mesh looks only between `from` and `until`, and puts the
    // triangles that it finds there in `faces`.
    Vec entry(One origin, const Many& direction, Vec from, Vec until, Ints& faces) const {
        if (!mesh) return entry(origin, direction);
        mesh->tree.meet(many(to_own(origin - centre)), to_own(direction), from, until, faces);
        return until;
    }

    Ints blocks(const Many& origin, const Many& direction, Vec until) const {
        if (mesh) return mesh->tree.blocks(to_own(origin - centre), to_own(direction), until);
        const Vec along = entry(origin, direction);
        return (along > 0) & (along < until);
    }

    // The multiple of `direction` at which a ray enters a simple shape, or NEVER.
    template <class T>
    Vec entry(const Triple<T>& origin, const Many& direction) const {
        const Many start = many(to_own(origin - centre)), way = to_own(direction);
        switch (geom->type) {
            case mjGEOM_PLANE: {
                const Vec along = -start.z / way.z;
                const Many point = start + way * along;
                const Ints within = (magnitude(point.x) <= size.x) & (magnitude(point.y) <= size.y);
                return within ? along : all(NEVER);
            }
            case mjGEOM_CAPSULE: {
                const Vec side = within_ball(level(start), level(way), size.x).from;
                if (!any(side < NEVER)) return side;
                const Vec height = start.z + side * way.z;
                const Many from_end{start.x, start.y, start.z - clamped(height, -size.z, size.z)};
                return magnitude(height) <= size.z ? side : within_ball(from_end, way, size.x).from;
            }
            case mjGEOM_CYLINDER:
                return (within_ball(level(start), level(way), size.x) & within_slab(start.z, way.z, size.z)).entry();
            case mjGEOM_BOX: {
                const Stretch across = within_slab(start.x, way.x, size.x) & within_slab(start.y, way.y, size.y);
                return (across & within_slab(start.z, way.z, size.z)).entry();
            }
            default:
                return within_ball(start * inverse_size(), way * inverse_size(), 1).from;
        }
    }

    // Of a simple solid, at a point on or just below its surface.
    Many normal(const Many& point) const {
        const Many own = to_own(point - centre), scaled = own * inverse_size();
        const Vec x = scaled.x * scaled.x, y = scaled.y * scaled.y, z = scaled.z * scaled.z, none{};
        Many outwards = scaled * inverse_size();
        if (geom->type == mjGEOM_CAPSULE) outwards = {own.x, own.y, own.z - clamped(own.z, -size.z, size.z)};
        if (geom->type == mjGEOM_CYLINDER)
            outwards = {z < x + y ? own.x : none, z < x + y ? own.y : none, z < x + y ? none : own.z};
        if (geom->type == mjGEOM_BOX) {
            const Vec face = most(x, most(y, z));
            outwards = {x == face ? own.x : none, y == face ? own.y : none, z == face ? own.z : none};
        }
        return to_world(unit(outwards));
    }

    // A capsule that holds it: its middle, half of its axis, and its radius.
    struct Bound {
        One middle, half_axis;
        float radius;
    };
    Bound bound() const {
        if (geom->type == mjGEOM_CAPSULE || geom->type == mjGEOM_CYLINDER) return {centre, axes[2] * size.z, size.x};
        const One half = mesh ? mesh->half_sides() : size, middle = mesh ? centre + to_world(mesh->centre()) : centre;
        const float sides[] = {half.x, half.y, is_plane() ? 0 : half.z};
        const int longest = std::max_element(sides, sides + 3) - sides;
        if (geom->type == mjGEOM_SPHERE || geom->type == mjGEOM_ELLIPSOID) return {centre, One{}, sides[longest]};
        return {middle, axes[longest] * sides[longest], std::hypot(sides[(longest + 1) % 3], sides[(longest + 2) % 3])};
    }

    One inverse_size() const { return {1 / size.x, 1 / size.y, 1 / size.z}; }

  private:
    // Where a plane has no edge, MuJoCo draws a grid that follows the camera and reaches beyond the sky.
    void cut(float& half_side, float& square, float repeat, float far) const {
        const float spare = geom->matid >= 0 && repeat > 0 ? 2 / repeat : 2.1f * far / (mjMAXPLANEGRID - 2);
        if (half_side > 0) square = 2 * std::max(size.z, half_side / (mjMAXPLANEGRID - 2));
        else half_side = 1.05f * far + spare, square = 2 * half_side / mjMAXPLANEGRID;
    }
};

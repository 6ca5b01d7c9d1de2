// Where on its texture a point of a shape lies, as MuJoCo lays textures on, and the colour that OpenGL finds there.
#pragma once
#include "shapes.hpp"

constexpr int MOST_LEVELS = 16;

// An image at each of its sizes, each half the side of the last. A texel's low three bytes are its colour.
// A cube's faces lie one after another at each size, unless it shows the same one on all six.
struct Texture {
    int32_t width, height, is_cube, faces, starts[MOST_LEVELS];

    // At a place (s, t, face), for a pixel that spans these two steps in s and t.
    Many sampled(const int32_t* texels, const Many& place, const Many& step, const Many& other_step) const {
        const One sides{float(width), float(height), 0};
        const Many first = step * sides, second = other_step * sides;
        const Vec footprint = root(most(dot(first, first), dot(second, second)));
        const Ints bits = Ints(clamped(footprint, 1, std::min(std::max(width, height), 1 << (MOST_LEVELS - 2))));
        // The logarithm to base 2: a float's exponent, and a parabola through its fraction.
        const Ints finer = (bits >> 23) - 127, face = truncated(clamped(place.z, 0, faces - 1));
        const Vec fraction = floats(bits & 0x7fffff) / float(1 << 23);
        const Vec share = fraction * (1.3466f - 0.3466f * fraction);
        const auto inside = [&](Vec a) { return clamped(is_cube ? a : a - floored(a), 0, 1); };
        const Vec s = inside(place.x), t = inside(place.y);
        const Many fine = blended(texels, finer, face, s, t);
        return (any(share > 0) ? fine + (blended(texels, finer + 1, face, s, t) - fine) * share : fine) * (1.0f / 255);
    }

  private:
    Many blended(const int32_t* texels, Ints level, Ints face, Vec s, Vec t) const {
        const auto halved = [&](int side) {
            const Ints count = (side - Ints{}) >> level;
            return count > 0 ? count : 1 - Ints{};
        };
        const Ints columns = halved(width), rows = halved(height);
        const Vec x = s * floats(columns) + 0.5f, y = t * floats(rows) + 0.5f;
        const Ints column = truncated(x), row = truncated(y), start = gathered(starts, level) + face * rows * columns;
        const auto within = [&](Ints index, Ints count) {  // a flat texture repeats, and a cube's face does not
            const Ints before = is_cube ? Ints{} : count - 1, after = is_cube ? count - 1 : Ints{};
            return index < 0 ? before : index < count ? index : after;
        };
        const auto in_row = [&](Ints which) {
            const Ints first = start + within(which, rows) * columns;
            const Many left = colour_of(gathered(texels, first + within(column - 1, columns)));
            return left + (colour_of(gathered(texels, first + within(column, columns))) - left) * (x - floats(column));
        };
        const Many before = in_row(row - 1);
        return before + (in_row(row) - before) * (y - floats(row));
    }

    static Many colour_of(Ints texel) {
        return {floats(texel & 255), floats(texel >> 8 & 255), floats(texel >> 16 & 255)};
    }
};

// How often a flat texture repeats across a shape.
inline One repeats(const mjvGeom& geom) {
    const auto along = [&](int axis) {
        const float count = geom.texrepeat[axis] > 0 ? geom.texrepeat[axis] : 1;
        return geom.texuniform && geom.size[axis] > 0 ? count * geom.size[axis] : count;
    };
    return {along(0), along(1), 0};
}

// What a metre along a plane's own axes is in its texture.
inline One plane_scale(const mjvGeom& plane) {
    const auto half_side = [&](int axis) { return plane.size[axis] > 0 ? plane.size[axis] : 1; };
    return repeats(plane) * One{0.5f / half_side(0), -0.5f / half_side(1), 0};
}

// The texture begins at a corner of the plane, if it has one.
inline Many place_on_plane(const mjvGeom& plane, const Many& own) {
    const float shift = plane.size[0] > 0 && plane.size[1] > 0 ? 0 : -0.5f;
    return (own + One{plane.size[0], -plane.size[1], 0}) * plane_scale(plane) + One{shift, shift, 0};
}

// A point of a simple solid, as it is before MuJoCo stretches that to its size. Each end of a capsule is half a ball.
inline Many unstretched(const Shape& shape, const Many& own) {
    Many point = own * shape.inverse_size();
    const Vec end = clamped(point.z, -1, 1);
    if (shape.geom->type == mjGEOM_CAPSULE) point.z = end + (point.z - end) * (shape.size.z / shape.size.x);
    return point;
}

inline Many place_on_cube(const Shape& shape, const Many& own) {
    Many way = shape.mesh ? own : unstretched(shape, own);
    if (shape.geom->texuniform) way = way * one(shape.geom->size);
    const Vec x = magnitude(way.x), y = magnitude(way.y), z = magnitude(way.z), longest = most(x, most(y, z));
    const auto sign = [](Vec a) { return a < 0 ? all(-1) : all(1); };
    const Many on_x{-way.z * sign(way.x), -way.y, 0.5f - 0.5f * sign(way.x)};
    const Many on_y{way.x, way.z * sign(way.y), 2.5f - 0.5f * sign(way.y)};
    const Many on_z{way.x * sign(way.z), -way.y, 4.5f - 0.5f * sign(way.z)};
    const Many place = chosen(x == longest, on_x, chosen(y == longest, on_y, on_z));
    return {0.5f + 0.5f * place.x / longest, 0.5f + 0.5f * place.y / longest, place.z};
}

// Of a simple solid, from 0 to 1 in s and t.
inline Many place_on_solid(const Shape& shape, const Many& own) {
    const Many at = unstretched(shape, own);
    const Vec x = magnitude(at.x), y = magnitude(at.y), z = magnitude(at.z), none{};
    const int type = shape.geom->type;
    if (type == mjGEOM_BOX) {
        const Ints on_top = z >= most(x, y);
        return {0.5f + 0.5f * (on_top | (y > x) ? at.x : at.y), 0.5f - 0.5f * (on_top ? at.y : at.z), none};
    }
    const auto turns = [](Vec rise, Vec run) {
        for (int lane = 0; lane < LANES; lane++) rise[lane] = std::atan2(rise[lane], run[lane]);
        return rise / (360 * DEGREE);
    };
    const Vec angle = turns(at.y, at.x), round = angle - floored(angle), radius = root(x * x + y * y);
    const Many on_side{round, 0.5f - 0.5f * at.z, none};
    if (type == mjGEOM_CYLINDER) return chosen(z > radius, {0.5f + 0.5f * at.x, 0.5f + 0.5f * at.y, none}, on_side);
    if (type != mjGEOM_CAPSULE) return {round, 0.5f - 2 * turns(at.z, radius), none};
    const Vec to_the_pole = 4 * turns(z - 1, radius);
    return chosen(z > 1, {round, at.z > 0 ? 1 - to_the_pole : to_the_pole, none}, on_side);
}

// A mesh that has no places of its own gets the texture from above.
inline Many place_from_above(const mjvGeom& geom, const Many& own) {
    const auto scale = [&](int axis) {
        const float size = geom.size[axis] > 0 ? geom.size[axis] : 1;
        return 0.5f * geom.texrepeat[axis] * (geom.texuniform ? size : 1) / (geom.dataid >= 0 ? size : 1);
    };
    return own * One{scale(0), -scale(1), 0} - One{0.5f, 0.5f, 0};
}

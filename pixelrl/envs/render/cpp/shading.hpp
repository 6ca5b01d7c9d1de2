// The colour of a surface, by the rules of OpenGL's fixed lighting, which MuJoCo draws with.
#pragma once
#include "views.hpp"

struct Light {
    const mjvLight* own;
    One direction;
    float least_cosine;

    explicit Light(const mjvLight& light)
        : own(&light), direction(unit(one(light.dir))), least_cosine(std::cos(light.cutoff * DEGREE)) {}
    bool is_spot() const { return own->type == mjLIGHT_SPOT; }
};

// MuJoCo draws a surface once with the lights that cast no shadow, and adds a pass for each other light.
struct Pass {
    const Light* lights;
    Bits which;
    bool glows;  // only the first pass shows what a surface gives off itself
    One eye;
    float tint;  // what is seen in a mirror is darkened by this

    Many lit(const mjvGeom& geom, const Many& point, const Many& normal) const {
        const One colour = one(geom.rgba) * tint;
        Many sum = many(colour * (glows ? geom.emission : 0.0f));
        for_each_in(which, [&](int index) {
            const Light& light = lights[index];
            const mjvLight& own = *light.own;
            Many towards = many(light.direction * -1.0f);
            Vec strength = all(1);
            if (light.is_spot()) {
                const Many offset = one(own.pos) - point;
                const Vec squared = dot(offset, offset), distance = root(squared);
                towards = offset * (1 / distance);
                const Vec cosine = -dot(towards, light.direction);
                if (!any(cosine >= light.least_cosine)) return;
                const Vec fading = own.attenuation[0] + own.attenuation[1] * distance + own.attenuation[2] * squared;
                strength = cosine >= light.least_cosine ? power(cosine, own.exponent) / fading : Vec{};
            }
            const Vec facing = most(dot(normal, towards), Vec{});
            const Vec mirroring = most(dot(normal, unit(towards + unit(eye - point))), Vec{});
            const Vec shine = facing > 0 ? power(mirroring, 128 * geom.shininess) * geom.specular : Vec{};
            const Many matt = (one(own.ambient) + one(own.diffuse) * facing) * colour;
            sum = sum + (matt + one(own.specular) * shine) * strength;
        });
        return saturated(sum);
    }
};

// MuJoCo cuts a plane into squares, lights their corners alone, and blends those over two triangles.
struct Facet {
    Many corners[3];
    Vec shares[3];

    Facet(const Shape& plane, const Many& own_point) {
        const Stretch x = between_cuts(own_point.x, plane.size.x, plane.squares.x);
        const Stretch y = between_cuts(own_point.y, plane.size.y, plane.squares.y);
        const Vec across = clamped((own_point.x - x.from) / (x.to - x.from), 0, 1);
        const Vec along = clamped((own_point.y - y.from) / (y.to - y.from), 0, 1);
        const auto corner = [&](Vec a, Vec b) { return plane.centre + plane.axes[0] * a + plane.axes[1] * b; };
        const Ints lower = across + along < 1;
        corners[0] = corner(x.to, y.from), shares[0] = lower ? across : 1 - along;
        corners[1] = corner(x.from, y.to), shares[1] = lower ? along : 1 - across;
        corners[2] = corner(lower ? x.from : x.to, lower ? y.from : y.to);
        shares[2] = 1 - shares[0] - shares[1];
    }

    Many lit(const Shape& plane, const Pass& pass) const {
        Many sum{};
        for (int i = 0; i < 3; i++) sum = sum + pass.lit(*plane.geom, corners[i], many(plane.axes[2])) * shares[i];
        return sum;
    }

  private:
    // There is an even number of whole squares, with what is left over at both ends.
    static Stretch between_cuts(Vec place, float half_side, float square) {
        const Vec from = floored(clamped(place, -0.9999f * half_side, 0.9999f * half_side) / square) * square;
        return {most(from, all(-half_side)), least(from + square, all(half_side))};
    }
};

// Where an endless floor meets the sky, MuJoCo hides the seam behind a cone that reaches up to the camera's height.
struct Haze {
    One up, colour;
    float radius, slope, height;

    // How much it hides of what each ray meets at these depths.
    Vec opacity(const Many& direction, Vec depths) const {
        const Vec rise = dot(direction, up), run = root(most(dot(direction, direction) - rise * rise, Vec{}));
        const Vec along = radius / (run - radius * slope * rise / height), level = 1 + along * rise / height;
        const float thickest = slope / (1 + slope);
        const Vec thickness = level < thickest ? level / thickest : (1 - level) / (1 - thickest);
        return (rise < 0) & (along < depths) ? clamped(thickness, 0, 1) : Vec{};
    }
};

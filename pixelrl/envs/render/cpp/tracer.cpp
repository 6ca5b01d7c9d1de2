// Draws a scene of simple shapes as MuJoCo's mjr_render does, by following rays. Like that, it takes four samples in
// each pixel, and shades each shape once a pixel.
#include <cstddef>

#include "memory.hpp"
#include "shading.hpp"

constexpr int TILE_WIDTH = LANES > 4 ? 4 : 2, TILE_HEIGHT = LANES / TILE_WIDTH;
constexpr int SAMPLES = 4;
// From the pixel's centre, in OpenGL's usual pattern.
constexpr float SAMPLE_PLACES[SAMPLES][2] = {{-0.125, -0.375}, {0.375, -0.125}, {-0.375, 0.125}, {0.125, 0.375}};
constexpr float SHADOW_CELL = 1.0f / 32;
constexpr float SKY_DISTANCE = 0.7f;  // the sky is a cylinder round the camera, at this share of the far plane

// What tracer.py knows of the model and of MuJoCo's context.
struct Stage {
    const Texture* textures;  // a side of 0 marks one that cannot be drawn here
    const int32_t* texels;
    float shadow_clip, shadow_scale;
    int32_t side;
    const uint8_t* sky;
    uint8_t* picture;  // the last frame's, to be drawn over
    LastScene* last_scene;  // it is followed by a LastTile for each tile
};

// A tile's pixels, as seen from the camera or from its mirror image.
struct Rays {
    const View& view;
    bool mirrored;
    Vec u, v;
    Vec from[SAMPLES];  // the depths at which they begin
    Vec until;
    Block& lit_through;

    Many direction(float du, float dv) const { return view.forward + view.right * (u + du) + view.up * (v + dv); }
};

// `colour` is already scaled by the share of each pixel that is `covered`.
struct Seen {
    Many colour;
    Vec covered;
};

class Tracer {
    const Stage& stage;
    const mjvScene& scene;
    Shape shapes[MOST_SHAPES];
    Set opaque = 0, plain_lights = 0, shadow_lights = 0;
    std::vector<int> transparent;  // the farthest first
    std::vector<Light> lights;
    std::vector<View> light_views;
    View camera, reflection;
    int mirror = -1;
    float pixel, near, far;

  public:
    Tracer(const Stage& stage, const mjvScene& scene) : stage(stage), scene(scene) {
        const mjvGLCamera &eye = scene.camera[0], &other_eye = scene.camera[1];
        const One forward = unit(one(eye.forward)), right = unit(cross(forward, one(eye.up)));
        near = eye.frustum_near, far = eye.frustum_far;
        const One between_the_eyes = (one(eye.pos) + one(other_eye.pos)) * 0.5f;
        camera = {between_the_eyes, forward, right, cross(right, forward), eye.frustum_top / near};
        pixel = 2 * camera.reach / stage.side;
        take_shapes();
        take_lights();
    }

    static bool can_draw(const Stage& stage, const mjvScene& scene) {
        const mjvGLCamera& eye = scene.camera[0];
        const bool is_square = eye.frustum_top == -eye.frustum_bottom && !eye.frustum_width;
        if (!is_square || eye.orthographic || scene.flags[mjRND_FOG]) return false;
        if (scene.ngeom > MOST_SHAPES || scene.nlight < 1 || scene.nlight > MOST_LIGHTS) return false;
        const auto is_known = [&](const mjvGeom& geom) {
            if (geom.type == mjGEOM_NONE) return true;
            if (geom.type == mjGEOM_BOX && geom.reflectance > 0) return false;
            return Shape::is_known(geom) && (geom.texid < 0 || stage.textures[geom.texid].side);
        };
        const auto is_simple = [](const mjvLight& light) { return light.type <= mjLIGHT_DIRECTIONAL; };
        return std::all_of(scene.geoms, scene.geoms + scene.ngeom, is_known) &&
               std::all_of(scene.lights, scene.lights + scene.nlight, is_simple);
    }

    void draw() const {
        const Set changed = stage.last_scene->changes_in(scene);
        const bool afresh = changed == LastScene::EVERYTHING;
        if (afresh) std::memcpy(stage.picture, stage.sky, 3 * stage.side * stage.side);
        LastTile* last = reinterpret_cast<LastTile*>(stage.last_scene + 1);
        for (int row = 0; row * TILE_HEIGHT < stage.side; row++)
            for (int column = 0; column * TILE_WIDTH < stage.side; column++, last++) {
                const int cell = row * camera.columns + column;
                const Set in_view = camera.cells[cell] | (mirror < 0 ? 0 : reflection.cells[cell]);
                if (afresh) *last = {};
                if (!((in_view | last->shapes | casters_within(last->lit_through)) & changed)) continue;
                draw_tile(row, column, *last);
                last->shapes = in_view | casters_within(last->lit_through);
            }
    }

  private:
    Set casters_within(Block block) const {
        Set found = 0;
        for_each_in(shadow_lights, [&](int light) { found |= light_views[light].within(block); });
        return found;
    }

    // The tiles' rows run from the bottom.
    void draw_tile(int row, int column, LastTile& last) const {
        Ints x, y;
        for (int lane = 0; lane < LANES; lane++) x[lane] = lane % TILE_WIDTH, y[lane] = lane / TILE_WIDTH;
        x += column * TILE_WIDTH, y += row * TILE_HEIGHT;
        const Vec u = (floats(x) + 0.5f) * pixel - camera.reach, v = (floats(y) + 0.5f) * pixel - camera.reach;
        Rays rays{camera, false, u, v, {all(near), all(near), all(near), all(near)}, Vec{}, last.lit_through = {}};
        const Many outwards = level(rays.direction(0, 0));
        rays.until = least(all(far), SKY_DISTANCE * far / root(dot(outwards, outwards)));
        const Seen seen = look(rays, row * camera.columns + column);
        last.is_drawn_on |= any(seen.covered > 0);
        if (last.is_drawn_on) lay_over_sky(x, y, seen);
    }

    void take_shapes() {
        Set shown = 0;
        for (int index = 0; index < scene.ngeom; index++) {
            if (scene.geoms[index].type == mjGEOM_NONE) continue;
            const Shape& shape = shapes[index] = Shape(scene.geoms[index], camera.origin);
            shown |= Set(1) << index;
            if (shape.is_opaque()) opaque |= Set(1) << index;
            else transparent.push_back(index);
            if (mirror < 0 && shape.is_plane() && shape.is_opaque() && shape.geom->reflectance > 0) mirror = index;
        }
        const auto depth = [&](int index) { return dot(shapes[index].centre, camera.forward); };
        std::stable_sort(transparent.begin(), transparent.end(), [&](int a, int b) { return depth(a) > depth(b); });
        const float width_share = float(TILE_WIDTH) / stage.side, height_share = float(TILE_HEIGHT) / stage.side;
        camera.sort_into_cells(shapes, shown, width_share, height_share);
        if (mirror < 0) return;
        reflection = camera.mirrored_in(shapes[mirror]);
        const Set reflected = scene.flags[mjRND_REFLECTION] ? shown & ~(Set(1) << mirror) : 0;
        reflection.sort_into_cells(shapes, reflected, width_share, height_share);
    }

    // A light casts shadows only within the square that MuJoCo's shadow map would cover.
    void take_lights() {
        Set casters = 0;
        for (int index = 0; index < scene.ngeom; index++) {
            const mjvGeom& geom = scene.geoms[index];
            casters |= Set(geom.type != mjGEOM_NONE && geom.category != mjCAT_DECOR && index != mirror) << index;
        }
        light_views.resize(scene.nlight);
        for (int index = 0; index < scene.nlight; index++) {
            const Light& light = lights.emplace_back(scene.lights[index]);
            const bool casts = light.own->castshadow && scene.flags[mjRND_SHADOW];
            (casts ? shadow_lights : plain_lights) |= Set(1) << index;
            if (!casts) continue;
            const One forward = light.direction, sideways = cross(forward, {-1, 0, 0});
            const One up = unit(dot(sideways, sideways) > 0.01f ? sideways : cross(forward, {0, 1, 0}));
            const float spot_reach = std::tan(std::min(light.own->cutoff * stage.shadow_scale, 80.0f) * DEGREE);
            const float reach = light.is_spot() ? spot_reach : stage.shadow_clip;
            light_views[index] = {one(light.own->pos), forward, cross(forward, up), up, reach, !light.is_spot()};
            light_views[index].sort_into_cells(shapes, casters, SHADOW_CELL, SHADOW_CELL);
        }
    }

    Seen look(const Rays& rays, int cell) const {
        const Set candidates = rays.view.cells[cell];
        Many directions[SAMPLES];
        Vec depths[SAMPLES];
        Ints hits[SAMPLES];
        for (int s = 0; s < SAMPLES; s++) {
            directions[s] = rays.direction(SAMPLE_PLACES[s][0] * pixel, SAMPLE_PLACES[s][1] * pixel);
            depths[s] = rays.until, hits[s] = Ints{} - 1;
        }
        const auto meet = [&](int index) {
            for (int s = 0; s < SAMPLES; s++) {
                const Vec depth = shapes[index].entry(rays.view.origin, directions[s]);
                const Ints nearer = (depth > rays.from[s]) & (depth < depths[s]);
                depths[s] = nearer ? depth : depths[s], hits[s] = nearer ? index - Ints{} : hits[s];
            }
        };
        // Scaled by the share of each pixel's samples that it has.
        const auto shown = [&](int index) {
            Vec count{};
            Many offset{};
            for (int s = 0; s < SAMPLES; s++) {
                count -= floats(hits[s] == index);
                offset = offset + directions[s] * (hits[s] == index ? depths[s] : Vec{});
            }
            if (!any(count > 0)) return Seen{};
            const Many point = rays.view.origin + offset * (1 / most(count, all(1)));
            return Seen{shaded(index, rays, point, count > 0) * (count / SAMPLES), count / SAMPLES};
        };

        Seen seen{};
        for_each_in(candidates & opaque, meet);
        for_each_in(candidates & opaque, [&](int index) {
            const Seen own = shown(index);
            seen = {seen.colour + own.colour, seen.covered + own.covered};
        });
        if (!rays.mirrored && mirror >= 0 && reflection.cells[cell]) {
            Rays onwards{reflection, true, rays.u, rays.v, {}, rays.until, rays.lit_through};
            Ints reflects{};
            for (int s = 0; s < SAMPLES; s++) {
                onwards.from[s] = hits[s] == mirror ? depths[s] : all(NEVER);
                reflects |= hits[s] == mirror;
            }
            if (any(reflects)) seen.colour = seen.colour + look(onwards, cell).colour;
        }
        if (!(candidates & ~opaque)) return seen;

        Vec opaque_depths[SAMPLES];
        std::copy(depths, depths + SAMPLES, opaque_depths);
        for (int index : transparent) {
            if (!(candidates >> index & 1)) continue;
            std::copy(opaque_depths, opaque_depths + SAMPLES, depths);
            meet(index);
            const Seen own = shown(index);
            const float opacity = shapes[index].opacity * (2 - shapes[index].opacity);  // MuJoCo draws it twice
            const Vec share = own.covered * opacity;
            seen = {seen.colour * (1 - share) + own.colour * opacity, seen.covered * (1 - share) + share};
        }
        return seen;
    }

    Many shaded(int index, const Rays& rays, const Many& point, Ints wanted) const {
        const Shape& shape = shapes[index];
        if (!shape.is_plane()) {
            const Many normal = shape.normal(point);
            const auto lit = [&](const Pass& pass) { return pass.lit(*shape.geom, point, normal); };
            return saturated(in_all_passes(index, rays, point, wanted, lit));
        }
        // A plane is shaded at the pixel's centre, even where that lies beyond its edge.
        const One start = shape.to_own(rays.view.origin - shape.centre);
        const Many way = shape.to_own(rays.direction(0, 0));
        const Vec depth = clamped(-start.z / way.z, near, far);
        const Many own_point = start + way * depth;
        const Facet facet(shape, own_point);
        const auto lit = [&](const Pass& pass) { return facet.lit(shape, pass); };
        const Many colour = in_all_passes(index, rays, shape.centre + shape.to_world(own_point), wanted, lit);
        const mjvGeom& geom = *shape.geom;
        if (geom.texid < 0) return saturated(colour);

        const float s_scale = 0.5f * geom.texrepeat[0] / (geom.texuniform ? 1 : shape.size.x);
        const float t_scale = -0.5f * geom.texrepeat[1] / (geom.texuniform ? 1 : shape.size.y);
        const auto squared_step = [&](One along_picture) {  // in the texture, from one pixel to the next
            const One turn = shape.to_own(along_picture * pixel);
            const Many step = (turn - way * (turn.z / way.z)) * depth;
            const Vec s = step.x * s_scale, t = step.y * t_scale;
            return s * s + t * t;
        };
        const Vec footprint = root(most(squared_step(rays.view.right), squared_step(rays.view.up)));
        // The texture begins at a corner of the plane.
        const Vec s = (own_point.x + shape.size.x) * s_scale, t = (own_point.y - shape.size.y) * t_scale;
        return saturated(colour * stage.textures[geom.texid].sampled(stage.texels, s, t, footprint));
    }

    // Neither a mirror image nor a transparent shape has shadows on it.
    template <class Lit>
    Many in_all_passes(int index, const Rays& rays, const Many& point, Ints wanted, Lit lit) const {
        const Set with_shadows = rays.mirrored || !shapes[index].is_opaque() ? 0 : shadow_lights;
        const Set at_once = (plain_lights | shadow_lights) & ~with_shadows;
        const float tint = rays.mirrored ? shapes[mirror].geom->reflectance : 1;
        Many colour = lit(Pass{lights.data(), at_once, true, rays.view.origin, tint});
        for_each_in(with_shadows, [&](int light) {
            const Vec reached = 1 + floats(in_shadow(light_views[light], index, point, wanted, rays.lit_through));
            colour = colour + lit(Pass{lights.data(), Set(1) << light, false, rays.view.origin, 1}) * reached;
        });
        return colour;
    }

    // Every shape is convex, and so casts no shadow on its own lit side.
    Ints in_shadow(const View& light, int own, const Many& point, Ints wanted, Block& lit_through) const {
        const Many at = light.projected(point);
        wanted &= (magnitude(at.x) < light.reach) & (magnitude(at.y) < light.reach) & (at.z > near);
        Ints hidden{};
        if (!any(wanted)) return hidden;
        const Many way = light.parallel ? light.forward * at.z : point - light.origin;
        for_each_in(light.near(at, wanted, lit_through) & ~(Set(1) << own), [&](int index) {
            const Vec share_of_the_way = shapes[index].entry(point - way, way);
            hidden |= (share_of_the_way > 0) & (share_of_the_way < 0.999f);
        });
        return hidden & wanted;
    }

    void lay_over_sky(Ints x, Ints y, const Seen& seen) const {
        const Many colour = saturated(seen.colour) * 255.0f;
        const Ints places = 3 * ((stage.side - 1 - y) * stage.side + x), inside = (x < stage.side) & (y < stage.side);
        const Vec channels[] = {colour.x, colour.y, colour.z};
        const bool sky_shows = any(seen.covered < 1);
        for (int channel = 0; channel < 3; channel++) {
            Ints sky{};
            for (int lane = 0; sky_shows && lane < LANES; lane++)
                sky[lane] = stage.sky[(places[lane] & inside[lane]) + channel];
            const Ints levels = truncated(clamped(channels[channel] + floats(sky) * (1 - seen.covered) + 0.5f, 0, 255));
            for (int lane = 0; lane < LANES; lane++)
                if (inside[lane]) stage.picture[places[lane] + channel] = levels[lane];
        }
    }
};

// MuJoCo's Python gives no scene's address, so the scene is found from that of its flags.
inline const mjvScene& scene_of(const char* flags) {
    return *reinterpret_cast<const mjvScene*>(flags - offsetof(mjvScene, flags));
}

extern "C" bool can_draw(const Stage* stage, const char* flags) { return Tracer::can_draw(*stage, scene_of(flags)); }

extern "C" void draw(const Stage* stage, const char* flags) { Tracer(*stage, scene_of(flags)).draw(); }

extern "C" int bytes_to_remember(int side) {
    return sizeof(LastScene) + sizeof(LastTile) * (side / TILE_WIDTH + 1) * (side / TILE_HEIGHT + 1);
}

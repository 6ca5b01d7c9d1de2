// Draws a scene as MuJoCo's mjr_render does, by following rays. Like that, it takes four samples in each pixel, and
// shades each shape once a pixel.
#include <cstddef>

#include "memory.hpp"
#include "shading.hpp"
#include "textures.hpp"

constexpr int TILE_WIDTH = LANES > 4 ? 4 : 2, TILE_HEIGHT = LANES / TILE_WIDTH;
constexpr int SAMPLES = 4;
// From the pixel's centre, in OpenGL's usual pattern.
constexpr float SAMPLE_PLACES[SAMPLES][2] = {{-0.125, -0.375}, {0.375, -0.125}, {-0.375, 0.125}, {0.125, 0.375}};
constexpr float SHADOW_CELL = 1.0f / 32;
constexpr float SKY_DISTANCE = 0.7f;  // the sky is a cylinder round the camera, at this share of the far plane

// What tracer.py knows of the model and of MuJoCo's context.
struct Stage {
    const mjModel* model;
    Meshes* meshes;
    const Texture* textures;  // a width of 0 marks one that cannot be drawn here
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
    Set opaque;
    Bits plain_lights = 0, shadow_lights = 0;
    std::vector<int> transparent;  // the farthest first
    std::vector<Light> lights;
    std::vector<View> light_views;
    View camera, reflection;
    int mirror = -1;
    float pixel, near, far;
    bool has_sky;
    std::optional<Haze> haze;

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
        take_sky();
    }

    static bool can_draw(const Stage& stage, const mjvScene& scene) {
        const mjvGLCamera& eye = scene.camera[0];
        const bool is_square = eye.frustum_top == -eye.frustum_bottom && !eye.frustum_width;
        if (!is_square || eye.orthographic || scene.flags[mjRND_FOG]) return false;
        if (scene.ngeom > MOST_SHAPES || scene.nlight < 1 || scene.nlight > MOST_LIGHTS) return false;
        const auto is_known = [&](const mjvGeom& geom) {
            if (geom.type == mjGEOM_NONE) return true;
            if (geom.texid < 0) return Shape::is_known(geom);
            const Texture& texture = stage.textures[geom.texid];
            return Shape::is_known(geom) && texture.width && !(texture.is_cube && geom.type == mjGEOM_PLANE);
        };
        const auto is_simple = [](const mjvLight& light) { return light.type <= mjLIGHT_DIRECTIONAL; };
        return std::all_of(scene.geoms, scene.geoms + scene.ngeom, is_known) &&
               std::all_of(scene.lights, scene.lights + scene.nlight, is_simple);
    }

    void draw() const {
        const std::optional<Set> changes = stage.last_scene->changes_in(scene);
        const bool afresh = !changes;
        const Set changed = changes.value_or(~Set{});
        if (afresh) std::memcpy(stage.picture, stage.sky, 3 * stage.side * stage.side);
        LastTile* last = reinterpret_cast<LastTile*>(stage.last_scene + 1);
        for (int row = 0; row * TILE_HEIGHT < stage.side; row++)
            for (int column = 0; column * TILE_WIDTH < stage.side; column++, last++) {
                const int cell = row * camera.columns + column;
                const Set in_view = camera.cells[cell] | (mirror < 0 ? Set{} : reflection.cells[cell]);
                if (afresh) *last = {};
                if (!((in_view | last->shapes | casters_within(last->lit_through)) & changed)) continue;
                draw_tile(row, column, *last);
                last->shapes = in_view | casters_within(last->lit_through);
            }
    }

  private:
    Set casters_within(Block block) const {
        Set found;
        for_each_in(shadow_lights, [&](int light) { found = found | light_views[light].within(block); });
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
        rays.until = has_sky ? least(all(far), SKY_DISTANCE * far / root(dot(outwards, outwards))) : all(far);
        const Seen seen = look(rays, row * camera.columns + column);
        last.is_drawn_on |= any(seen.covered > 0);
        if (last.is_drawn_on) lay_over_sky(x, y, seen);
    }

    void take_shapes() {
        Set shown;
        for (int index = 0; index < scene.ngeom; index++) {
            const mjvGeom& geom = scene.geoms[index];
            if (geom.type == mjGEOM_NONE) continue;
            const Shape& shape = shapes[index] = Shape(geom, stage.meshes->of(geom, scene), camera.origin, far);
            shown.add(index);
            if (shape.is_opaque()) opaque.add(index);
            else transparent.push_back(index);
            if (mirror < 0 && shape.is_mirror()) mirror = index;
        }
        const auto depth = [&](int index) { return dot(shapes[index].centre, camera.forward); };
        std::stable_sort(transparent.begin(), transparent.end(), [&](int a, int b) { return depth(a) > depth(b); });
        const float width_share = float(TILE_WIDTH) / stage.side, height_share = float(TILE_HEIGHT) / stage.side;
        camera.sort_into_cells(shapes, shown, width_share, height_share);
        if (mirror < 0) return;
        reflection = camera.mirrored_in(shapes[mirror]);
        const bool faces_camera = dot(camera.origin - shapes[mirror].middle_of_mirror(), shapes[mirror].axes[2]) > 0;
        const Set reflected = scene.flags[mjRND_REFLECTION] && faces_camera ? shown.without(mirror) : Set{};
        reflection.sort_into_cells(shapes, reflected, width_share, height_share);
    }

    void take_sky() {
        const mjModel& model = *stage.model;
        const int skies = std::count(model.tex_type, model.tex_type + model.ntex, mjTEXTURE_SKYBOX);
        has_sky = skies && scene.flags[mjRND_SKYBOX];
        if (!has_sky || !scene.flags[mjRND_HAZE]) return;
        for_each_in(opaque, [&](int index) {
            const Shape& floor = shapes[index];
            if (haze || !floor.is_endless()) return;
            const float height = dot(camera.origin - floor.centre, floor.axes[2]);
            haze = {floor.axes[2], one(model.vis.rgba.haze), SKY_DISTANCE * far, model.vis.map.haze, height};
        });
    }

    // A light casts shadows only within the square that MuJoCo's shadow map would cover.
    void take_lights() {
        Set casters;
        for (int index = 0; index < scene.ngeom; index++) {
            const mjvGeom& geom = scene.geoms[index];
            const bool is_floor = index == mirror && geom.type == mjGEOM_PLANE;
            if (geom.type != mjGEOM_NONE && geom.category != mjCAT_DECOR && geom.castshadow && !is_floor)
                casters.add(index);
        }
        light_views.resize(scene.nlight);
        for (int index = 0; index < scene.nlight; index++) {
            const Light& light = lights.emplace_back(scene.lights[index]);
            const bool casts = light.own->castshadow && scene.flags[mjRND_SHADOW];
            (casts ? shadow_lights : plain_lights) |= Bits(1) << index;
            if (!casts) continue;
            const One forward = light.direction, sideways = cross(forward, One{-1, 0, 0});
            const One up = unit(dot(sideways, sideways) > 0.01f ? sideways : cross(forward, One{0, 1, 0}));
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
        Ints hits[SAMPLES], faces[SAMPLES] = {};
        for (int s = 0; s < SAMPLES; s++) {
            directions[s] = rays.direction(SAMPLE_PLACES[s][0] * pixel, SAMPLE_PLACES[s][1] * pixel);
            depths[s] = rays.until, hits[s] = Ints{} - 1;
        }
        const auto meet = [&](int index) {
            // A mesh is slow to trace and a mirror image is faint, so there the first sample stands for all.
            const Shape& shape = shapes[index];
            const bool takes_one = shape.mesh && rays.mirrored;
            for (int s = 0; s < SAMPLES; s++) {
                if (s && takes_one) {
                    const Ints same = (hits[0] == index) & (depths[0] > rays.from[s]) & (depths[0] < depths[s]);
                    depths[s] = same ? depths[0] : depths[s], hits[s] = same ? hits[0] : hits[s];
                    faces[s] = same ? faces[0] : faces[s];
                    continue;
                }
                const Vec depth = shape.entry(rays.view.origin, directions[s], rays.from[s], depths[s], faces[s]);
                const Ints nearer = (depth > rays.from[s]) & (depth < depths[s]);
                depths[s] = nearer ? depth : depths[s], hits[s] = nearer ? index - Ints{} : hits[s];
            }
        };
        // Scaled by the share of each pixel's samples that it has.
        const auto shown = [&](int index) {
            if (shapes[index].mesh) return mesh_shown(index, rays, directions, depths, hits, faces);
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
                const Ints on_it = (hits[s] == mirror) & is_on_top(shapes[mirror], directions[s], depths[s]);
                onwards.from[s] = on_it ? depths[s] : all(NEVER);
                reflects |= on_it;
            }
            if (any(reflects)) seen.colour = seen.colour + look(onwards, cell).colour;
        }
        if (haze && !rays.mirrored) {
            Vec share{};
            for (int s = 0; s < SAMPLES; s++) share += haze->opacity(directions[s], depths[s]) / SAMPLES;
            seen = {seen.colour * (1 - share) + haze->colour * share, seen.covered * (1 - share) + share};
        }
        if (!(candidates & ~opaque)) return seen;

        Vec opaque_depths[SAMPLES];
        std::copy(depths, depths + SAMPLES, opaque_depths);
        for (int index : transparent) {
            if (!candidates.has(index)) continue;
            std::copy(opaque_depths, opaque_depths + SAMPLES, depths);
            meet(index);
            const Seen own = shown(index);
            const float opacity = shapes[index].opacity * (2 - shapes[index].opacity);  // MuJoCo draws it twice
            const Vec share = own.covered * opacity;
            seen = {seen.colour * (1 - share) + own.colour * opacity, seen.covered * (1 - share) + share};
        }
        return seen;
    }

    Ints is_on_top(const Shape& shape, const Many& direction, Vec depth) const {
        if (shape.is_plane()) return Ints{} - 1;
        return dot(camera.origin - shape.middle_of_mirror() + direction * depth, shape.axes[2]) > -1e-5f * depth;
    }

    // Each pixel is shaded where the first of its samples meets the mesh.
    Seen mesh_shown(int index, const Rays& rays, const Many* directions, const Vec* depths, const Ints* hits,
                    const Ints* faces) const {
        const Shape& shape = shapes[index];
        Vec share{};
        Many offset{};
        Ints face{};
        for (int s = SAMPLES - 1; s >= 0; s--) {
            const Ints here = hits[s] == index;
            share -= floats(here) / SAMPLES;
            offset = chosen(here, directions[s] * depths[s], offset), face = here ? faces[s] : face;
        }
        if (!any(share > 0)) return Seen{};
        const Many point = rays.view.origin + offset, own = shape.to_own(point - shape.centre);
        const Triangles met = shape.mesh->triangles(face, share > 0);
        Many colour = lit_solid(index, rays, point, shape.to_world(unit(met.blend(met.normals, own))), share > 0);
        const auto flat_place = [&](const Many& at) {
            if (!shape.mesh->texcoords.values) return place_from_above(*shape.geom, at);
            return met.blend(met.texcoords, at) * repeats(*shape.geom);
        };
        if (shape.geom->texid >= 0) colour = colour * texel(shape, rays, point, met.facing(), {1, 1, 0}, flat_place);
        return {saturated(colour) * share, share};
    }

    Many lit_solid(int index, const Rays& rays, const Many& point, const Many& normal, Ints wanted) const {
        const auto lit = [&](const Pass& pass) { return pass.lit(*shapes[index].geom, point, normal); };
        return in_all_passes(index, rays, point, wanted, lit);
    }

    // How far a point moves over a surface from one pixel to the next. All but `along_picture` are in the shape's axes.
    Many pixel_step(const Shape& shape, One along_picture, const Many& way, Vec depth, const Many& normal) const {
        const One turn = shape.to_own(along_picture * pixel);
        return (turn - way * (dot(turn, normal) / dot(way, normal))) * depth;
    }

    // Of a solid. `flat_place` gives a point's place on a flat texture, before that is multiplied by `repeated`.
    template <class Place>
    Many texel(const Shape& shape, const Rays& rays, const Many& point, const Many& own_normal, One repeated,
               Place flat_place) const {
        constexpr float NUDGE = 1.0f / 16;  // of a pixel, which seldom crosses an edge
        const Texture& texture = stage.textures[shape.geom->texid];
        const One scale = texture.is_cube ? One{1, 1, 1} : repeated;
        const auto place = [&](const Many& at) { return texture.is_cube ? place_on_cube(shape, at) : flat_place(at); };
        const Many own = shape.to_own(point - shape.centre), here = place(own);
        const Vec depth = dot(point - rays.view.origin, rays.view.forward);
        const Many way = shape.to_own(point - rays.view.origin) * (1 / depth);
        const auto step = [&](One along_picture) {
            Many moved = place(own + pixel_step(shape, along_picture * NUDGE, way, depth, own_normal)) - here;
            if (!shape.mesh) moved.x -= floored(moved.x + 0.5f);  // across the seam of a round shape
            return moved * scale * (1 / NUDGE);
        };
        return texture.sampled(stage.texels, here * scale, step(rays.view.right), step(rays.view.up));
    }

    // Of a simple shape.
    Many shaded(int index, const Rays& rays, const Many& point, Ints wanted) const {
        const Shape& shape = shapes[index];
        if (!shape.is_plane()) {
            const Many normal = shape.normal(point), colour = lit_solid(index, rays, point, normal, wanted);
            if (shape.geom->texid < 0) return saturated(colour);
            const auto flat_place = [&](const Many& at) { return place_on_solid(shape, at); };
            const Many own_normal = shape.to_own(normal);
            return saturated(colour * texel(shape, rays, point, own_normal, repeats(*shape.geom), flat_place));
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

        const auto step = [&](One along_picture) {
            return pixel_step(shape, along_picture, way, depth, many(One{0, 0, 1})) * plane_scale(geom);
        };
        const Many place = place_on_plane(geom, own_point), right = step(rays.view.right), up = step(rays.view.up);
        return saturated(colour * stage.textures[geom.texid].sampled(stage.texels, place, right, up));
    }

    // Neither a mirror image nor a transparent shape has shadows on it.
    template <class Lit>
    Many in_all_passes(int index, const Rays& rays, const Many& point, Ints wanted, Lit lit) const {
        const Bits with_shadows = rays.mirrored || !shapes[index].is_opaque() ? 0 : shadow_lights;
        const Bits at_once = (plain_lights | shadow_lights) & ~with_shadows;
        const float tint = rays.mirrored ? shapes[mirror].geom->reflectance : 1;
        Many colour = lit(Pass{lights.data(), at_once, true, rays.view.origin, tint});
        for_each_in(with_shadows, [&](int light) {
            const Vec reached = 1 + floats(in_shadow(light_views[light], index, point, wanted, rays.lit_through));
            colour = colour + lit(Pass{lights.data(), Bits(1) << light, false, rays.view.origin, 1}) * reached;
        });
        return colour;
    }

    // A simple shape is convex, and so casts no shadow on its own lit side.
    Ints in_shadow(const View& light, int own, const Many& point, Ints wanted, Block& lit_through) const {
        const Many at = light.projected(point);
        wanted &= (magnitude(at.x) < light.reach) & (magnitude(at.y) < light.reach) & (at.z > near);
        Ints hidden{};
        if (!any(wanted)) return hidden;
        const Many way = light.parallel ? light.forward * at.z : point - light.origin;
        const Set casters = light.near(at, wanted, lit_through);
        for_each_in(shapes[own].mesh ? casters : casters.without(own), [&](int index) {
            hidden |= shapes[index].blocks(point - way, way, wanted & ~hidden ? all(0.999f) : all(-1));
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

extern "C" Meshes* open_meshes(const mjModel* model) { return new Meshes(*model); }

extern "C" void take_heights(Meshes* meshes) { meshes->take_heights(); }

extern "C" void close_meshes(Meshes* meshes) { delete meshes; }

extern "C" bool can_draw(const Stage* stage, const char* flags) { return Tracer::can_draw(*stage, scene_of(flags)); }

extern "C" void draw(const Stage* stage, const char* flags) { Tracer(*stage, scene_of(flags)).draw(); }

extern "C" int bytes_to_remember(int side) {
    return sizeof(LastScene) + sizeof(LastTile) * (side / TILE_WIDTH + 1) * (side / TILE_HEIGHT + 1);
}

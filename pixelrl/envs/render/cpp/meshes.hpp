// A model's meshes, skins and height fields. Each becomes a Mesh when it is first drawn.
#pragma once
#include <mujoco/mjmodel.h>
#include <mujoco/mjvisualize.h>

#include <map>

#include "mesh.hpp"

class Meshes {
    const mjModel& model;
    std::map<int, Mesh> rigid, skins, terrains;
    std::map<int, std::vector<float>> terrain_vertices;

  public:
    explicit Meshes(const mjModel& model) : model(model) {}

    // An odd `dataid` stands for a mesh's convex hull.
    static bool has(const mjvGeom& geom) {
        if (geom.type == mjGEOM_MESH || geom.type == mjGEOM_SDF) return geom.dataid >= 0 && geom.dataid % 2 == 0;
        return geom.type == mjGEOM_SKIN || (geom.type == mjGEOM_HFIELD && geom.dataid >= 0);
    }

    // As it is in this scene, or null for a simple shape.
    const Mesh* of(const mjvGeom& geom, const mjvScene& scene) {
        if (!has(geom)) return nullptr;
        if (geom.type == mjGEOM_HFIELD) return &kept(terrains, geom.dataid, [&] { return terrain(geom.dataid); });
        if (geom.type != mjGEOM_SKIN) return &kept(rigid, geom.dataid / 2, [&] { return mesh(geom.dataid / 2); });
        const float* vertices = scene.skinvert + 3 * scene.skinvertadr[geom.objid];
        return &kept(skins, geom.objid, [&] { return skin(geom.objid, scene); }).place(vertices);
    }

    // A reset may have raised other hills.
    void take_heights() {
        for (auto& [id, each] : terrains) each.place(grid_of(id));
    }

  private:
    template <class Make>
    static Mesh& kept(std::map<int, Mesh>& made, int id, Make make) {
        const auto found = made.find(id);
        return (found == made.end() ? made.emplace(id, make()).first : found)->second;
    }

    // `address` counts values of this size, and is negative where there are none.
    static AtCorners at_corners(const float* values, int size, int address, const int* faces, int first, int count) {
        if (address < 0) return {};
        AtCorners made{values + size * address, std::vector<Corners>(count)};
        std::memcpy(made.triangles.data(), faces + 3 * first, count * sizeof(Corners));
        return made;
    }

    Mesh mesh(int id) const {
        const int first = model.mesh_faceadr[id], count = model.mesh_facenum[id];
        const int texcoords = model.mesh_texcoordadr[id];
        Mesh made{at_corners(model.mesh_vert, 3, model.mesh_vertadr[id], model.mesh_face, first, count),
                  at_corners(model.mesh_normal, 3, model.mesh_normaladr[id], model.mesh_facenormal, first, count),
                  at_corners(model.mesh_texcoord, 2, texcoords, model.mesh_facetexcoord, first, count), texcoords < 0};
        made.place(made.vertices.values);
        return made;
    }

    // Its tree is shaped for it at rest, so that a picture does not depend on which frame was drawn first.
    Mesh skin(int id, const mjvScene& scene) const {
        const auto own = [&](const float* values, int size, int address) {
            return at_corners(values, size, address, model.skin_face, model.skin_faceadr[id], model.skin_facenum[id]);
        };
        return {own(model.skin_vert, 3, model.skin_vertadr[id]), own(scene.skinnormal, 3, scene.skinvertadr[id]),
                own(model.skin_texcoord, 2, model.skin_texcoordadr[id]), false};
    }

    // A grid with one more ring of vertices round it, at the foot of its walls.
    const float* grid_of(int id, bool level = false) {
        const int rows = model.hfield_nrow[id], columns = model.hfield_ncol[id];
        const mjtNum* size = model.hfield_size + 4 * id;
        std::vector<float>& vertices = terrain_vertices[id];
        vertices.resize(3 * (rows + 2) * (columns + 2));
        float* next = vertices.data();
        for (int row = -1; row <= rows; row++)
            for (int column = -1; column <= columns; column++) {
                const int r = std::clamp(row, 0, rows - 1), c = std::clamp(column, 0, columns - 1);
                const float height = model.hfield_data[model.hfield_adr[id] + r * columns + c] * size[2];
                *next++ = size[0] * (2.0 * c / (columns - 1) - 1);
                *next++ = size[1] * (2.0 * r / (rows - 1) - 1);
                *next++ = level ? 0 : r == row && c == column ? height : -size[3];
            }
        return vertices.data();
    }

    // Its tree is shaped for level ground, and so suits every episode's hills alike.
    Mesh terrain(int id) {
        const int rows = model.hfield_nrow[id] + 2, columns = model.hfield_ncol[id] + 2;
        std::vector<Corners> triangles;
        for (int row = 0; row + 1 < rows; row++)
            for (int at = row * columns; at + 1 < (row + 1) * columns; at++) {
                triangles.push_back({at + columns, at, at + columns + 1});
                triangles.push_back({at, at + 1, at + columns + 1});
            }
        Mesh made{{grid_of(id, true), triangles}, {}, {}, true};
        made.place(grid_of(id));
        return made;
    }
};

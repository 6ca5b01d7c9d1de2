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
        Mesh& moving = kept(skins, geom.objid, [&] { return skin(geom.objid, scene); });
        moving.fit_boxes();
        return &moving;
    }

    // A reset may have raised other hills.
    void take_heights() {
        for (auto& [id, each] : terrains) place_terrain_vertices(id), each.fit_boxes();
    }

  private:
    template <class Make>
    static Mesh& kept(std::map<int, Mesh>& made, int id, Make make) {
        const auto found = made.find(id);
        return (found == made.end() ? made.emplace(id, make()).first : found)->second;
    }

    static std::vector<Face> faces(int first, int count, const int* vertices, const int* normals, const int* texcoords) {
        std::vector<Face> all(count);
        for (int i = 0; i < 3 * count; i++) {
            Face& face = all[i / 3];
            face.vertices[i % 3] = vertices[3 * first + i];
            face.normals[i % 3] = normals[3 * first + i];
            face.texcoords[i % 3] = texcoords[3 * first + i];
        }
        return all;
    }

    Mesh mesh(int id) const {
        const int texcoords = model.mesh_texcoordadr[id];
        return {faces(model.mesh_faceadr[id], model.mesh_facenum[id], model.mesh_face, model.mesh_facenormal,
                      model.mesh_facetexcoord),
                model.mesh_vert + 3 * model.mesh_vertadr[id], model.mesh_normal + 3 * model.mesh_normaladr[id],
                texcoords < 0 ? nullptr : model.mesh_texcoord + 2 * texcoords, texcoords < 0};
    }

    // Its tree is made from its vertices at rest, so that a picture does not depend on which frame was drawn first.
    Mesh skin(int id, const mjvScene& scene) const {
        const int texcoords = model.skin_texcoordadr[id], first = 3 * scene.skinvertadr[id];
        Mesh made{faces(model.skin_faceadr[id], model.skin_facenum[id], model.skin_face, model.skin_face, model.skin_face),
                  model.skin_vert + 3 * model.skin_vertadr[id], scene.skinnormal + first,
                  texcoords < 0 ? nullptr : model.skin_texcoord + 2 * texcoords, false};
        made.vertices = scene.skinvert + first;
        return made;
    }

    // A grid with one more ring of vertices round it, at the foot of its walls.
    const float* place_terrain_vertices(int id, bool level = false) {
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

    // Its tree is made from level ground, and so suits every episode's hills alike.
    Mesh terrain(int id) {
        const int rows = model.hfield_nrow[id] + 2, columns = model.hfield_ncol[id] + 2;
        std::vector<Face> all;
        for (int row = 0; row + 1 < rows; row++)
            for (int at = row * columns; at + 1 < (row + 1) * columns; at++) {
                all.push_back({{at + columns, at, at + columns + 1}, {}, {}});
                all.push_back({{at, at + 1, at + columns + 1}, {}, {}});
            }
        Mesh made{all, place_terrain_vertices(id, true), nullptr, nullptr, true};
        place_terrain_vertices(id), made.fit_boxes();
        return made;
    }
};

// What is kept from the last frame. While the camera and the lights stand still, most tiles need not be drawn again.
#pragma once
#include <optional>

#include "views.hpp"

// It starts as zeros, which match no scene.
struct alignas(Set) LastScene {
    mjvGLCamera camera[2];
    mjtByte flags[mjNRNDFLAG];
    int nlight, ngeom;
    mjvLight lights[MOST_LIGHTS];
    mjvGeom geoms[MOST_SHAPES];

    // The shapes that have changed since the last call, or nothing if the view itself has.
    std::optional<Set> changes_in(const mjvScene& scene) {
        Set changed;
        for (int index = 0; index < scene.ngeom; index++)  // a skin's geom does not tell of its vertices
            if (took(geoms + index, scene.geoms + index) || geoms[index].type == mjGEOM_SKIN) changed.add(index);
        const int others = took(&camera, &scene.camera) + took(&nlight, &scene.nlight) + took(&ngeom, &scene.ngeom) +
                           took(lights, scene.lights, scene.nlight) + took(flags, scene.flags, mjNRNDFLAG);
        return others ? std::nullopt : std::optional(changed);
    }

  private:
    // Whether it was different.
    template <class Kept, class Given>
    static bool took(Kept* kept, const Given* given, int count = 1) {
        static_assert(sizeof *kept == sizeof *given);
        const bool differs = std::memcmp(kept, given, count * sizeof *kept);
        if (differs) std::memcpy(kept, given, count * sizeof *kept);
        return differs;
    }
};

struct LastTile {
    Set shapes;  // all that may have had a part in it
    Block lit_through;  // the cells of the lights' views in which a shape would cast a shadow on it
    bool is_drawn_on;
};

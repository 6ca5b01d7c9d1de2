// What the camera, its mirror image and a light each look at. A view is cut into cells, and a ray is tried only
// against the few shapes that may reach into its cell.
#pragma once
#include <climits>
#include <vector>

#include "sets.hpp"
#include "shapes.hpp"

// Some of a view's cells, up to but without `right` and `top`.
struct Block {
    int left = INT_MAX, right = 0, bottom = INT_MAX, top = 0;

    void take_in(Block other) {
        left = std::min(left, other.left), right = std::max(right, other.right);
        bottom = std::min(bottom, other.bottom), top = std::max(top, other.top);
    }
};

// A square view. Across it, u and v run from -reach to reach: in metres if it is parallel, else at a depth of 1.
struct View {
    One origin, forward, right, up;
    float reach;
    bool parallel = false;
    int columns = 0, rows = 0;
    float cell_width = 0, cell_height = 0;
    std::vector<Set> cells{};

    View mirrored_in(const Shape& mirror) const {
        const One middle = mirror.middle_of_mirror();
        const auto turned = [&](One a) { return a - mirror.axes[2] * (2 * dot(a, mirror.axes[2])); };
        return {middle + turned(origin - middle), turned(forward), turned(right), turned(up), reach};
    }

    // u, v and the depth.
    template <class T>
    Triple<T> projected(const Triple<T>& point) const {
        const Triple<T> offset = point - origin;
        const T depth = dot(offset, forward), u = dot(offset, right), v = dot(offset, up);
        return parallel ? triple(u, v, depth) : triple(u / depth, v / depth, depth);
    }

    // Cut it into cells, each of which covers these shares of its width and its height.
    void sort_into_cells(const Shape* shapes, Set which, float width_share, float height_share) {
        cell_width = 2 * reach * width_share, cell_height = 2 * reach * height_share;
        columns = int(1 / width_share) + 1, rows = int(1 / height_share) + 1;
        cells.assign(columns * rows, {});
        for_each_in(which, [&](int index) { mark(shapes[index], index); });
    }

    // The shapes in the cells of the wanted lanes' projected points. `looked_at` grows to hold those cells.
    Set near(const Many& at, Ints wanted, Block& looked_at) const {
        const Ints column = truncated(clamped((at.x + reach) / cell_width, 0, columns - 1));
        const Ints row = truncated(clamped((at.y + reach) / cell_height, 0, rows - 1));
        Block block;
        for (int lane = 0; lane < LANES; lane++)
            if (wanted[lane]) block.take_in({column[lane], column[lane] + 1, row[lane], row[lane] + 1});
        looked_at.take_in(block);
        return within(block);
    }

    Set within(Block block) const {
        Set found;
        for (int row = block.bottom; row < block.top; row++)
            for (int column = block.left; column < block.right; column++) found = found | cells[row * columns + column];
        return found;
    }

  private:
    void mark(const Shape& shape, int number) {
        auto [middle, half_axis, radius] = shape.bound();
        const One first = projected(middle - half_axis), last = projected(middle + half_axis);
        if (!parallel) {
            const float gap = std::min(first.z, last.z) - radius;
            if (std::max(first.z, last.z) + radius < 0) return;
            if (gap < 1e-3f) {  // it reaches behind the origin, and so has no bounded picture
                for (Set& cell : cells) cell.add(number);
                return;
            }
            const float off_centre = std::max(std::hypot(first.x, first.y), std::hypot(last.x, last.y));
            radius *= std::hypot(1.0f, off_centre) / gap;  // a ball looks stretched towards the rim
        }
        const auto index = [&](float place, float step, int count) {
            return int(std::fmin(std::fmax((place + reach) / step, 0), count - 1));
        };
        const int left = index(std::min(first.x, last.x) - radius, cell_width, columns);
        const int right_end = index(std::max(first.x, last.x) + radius, cell_width, columns);
        const int bottom = index(std::min(first.y, last.y) - radius, cell_height, rows);
        const int top = index(std::max(first.y, last.y) + radius, cell_height, rows);
        const One axis{last.x - first.x, last.y - first.y, 0};
        const float margin = radius + std::hypot(cell_width, cell_height) / 2, inverse = 1 / (dot(axis, axis) + 1e-20f);
        for (int row = bottom; row <= top; row++)
            for (int column = left; column <= right_end; column++) {
                const float u = (column + 0.5f) * cell_width - reach, v = (row + 0.5f) * cell_height - reach;
                const One offset{u - first.x, v - first.y, 0};
                const One apart = offset - axis * std::clamp(dot(offset, axis) * inverse, 0.0f, 1.0f);
                if (dot(apart, apart) <= margin * margin) cells[row * columns + column].add(number);
            }
    }
};

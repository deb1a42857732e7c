// Between topics, (groups, K, V), and their table, (groups, V, padded K).
#include "pool.h"

namespace {

constexpr int64_t kTile = 64;

struct Shape {
  Dim rows, columns;
};

// The square of `out` whose corner is (row, column).
INLINE void TransposeSquare(const float* in, Shape from, float* out, Shape to, int64_t row,
                            int64_t column) {
  if (row + kLanes > from.columns || column + kLanes > to.columns) {
    for (int64_t i = row; i < Min(row + kLanes, to.rows); i++) {
      for (int64_t j = column; j < Min(column + kLanes, to.columns); j++) {
        out[i * to.columns + j] = j < from.rows && i < from.columns ? in[j * from.columns + i] : 0;
      }
    }
    return;
  }
  Vec square[kLanes];
  for (int i = 0; i < kLanes; i++) {
    square[i] = column + i < from.rows ? Load(in + (column + i) * from.columns + row) : Vec{};
  }
  Transpose(square);
  for (int i = 0; i < kLanes; i++) {
    if (row + i < to.rows) Store(out + (row + i) * to.columns + column, square[i]);
  }
}

// Each matrix transposed, and then cropped or padded with zeros to the shape of the result.
void TransposeEach(Call& call) {
  Dim matrices;
  Shape from, to;
  const float* in = call.In<float>(matrices, from.rows, from.columns);
  float* out = call.Out<float>(matrices, to.rows, to.columns);
  if (call.error()) return;
  int64_t down = (to.rows + kTile - 1) / kTile, across = (to.columns + kTile - 1) / kTile;
  int64_t tiles = matrices * down * across, tasks = NumTasks(call, matrices * to.rows * to.columns);
  Parallel(call, tasks, [=](int64_t task) {
    for (int64_t tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; tile++) {
      int64_t matrix = tile / (down * across), place = tile % (down * across);
      // Neighbouring tiles run along the short axis, so that the table is visited in order.
      int64_t top = kTile * (down > across ? place / across : place % down);
      int64_t left = kTile * (down > across ? place % across : place / down);
      for (int64_t row = top; row < Min(top + kTile, to.rows); row += kLanes) {
        for (int64_t column = left; column < Min(left + kTile, to.columns); column += kLanes) {
          TransposeSquare(in + matrix * from.rows * from.columns, from,
                          out + matrix * to.rows * to.columns, to, row, column);
        }
      }
    }
  });
}

}  // namespace

HANDLER(topica_transpose, TransposeEach)

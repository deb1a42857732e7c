// The logs of Gamma draws (Marsaglia and Tsang 2000), as in kernel_draws.log_gamma_draw.
#include "pool.h"
#include "random.h"
#include "special.h"

namespace {

constexpr int64_t kChunk = 1024;  // draws that share their streams

// Box and Muller's transform, with Taylor's series for the sine.
INLINE Vec Normal(RandomLanes& random) {
  Vec x = 3.14159265f * (random.Uniform() - 0.5f), z = x * x;
  Vec high = 1.0f / 5040 - z * (1.0f / 362880 - z * (1.0f / 39916800));
  Vec sine = x - x * z * (1.0f / 6 - z * (1.0f / 120 - z * high));
  return sine * Sqrt(0.0f - 2.0f * LogOfNormal(random.Positive()));
}

// One proposal of log(Gamma(d + 1/3) / d), and whether it is accepted.
INLINE Ints Propose(RandomLanes& random, Vec d, Vec& draw) {
  Vec t = Normal(random) / Sqrt(9.0f * d), square = t * t, log = LogOfNormal(1.0f + t);
  Vec series = -square * square * (0.25f - t * (0.2f - t * (1.0f / 6 - t * (1.0f / 7))));
  Vec rest = Select(square < 0.01f, series, log - t + square * (0.5f - t * (1.0f / 3)));
  draw = 3.0f * log;
  return (t > -1.0f) & (LogOfNormal(random.Positive()) <= 3.0f * (d * rest));
}

INLINE Vec LogGamma(RandomLanes& random, Vec shape) {
  Ints valid = (shape >= kLeastNormal) & (shape < kInfinity), small = shape < 1.0f;
  Vec d = Select(valid, Select(small, shape + 1.0f, shape), Splat(1)) - 1.0f / 3, draw;
  Vec shift = LogOfNormal(d) + Select(small, LogOfNormal(random.Positive()) / shape, Vec{});
  for (Ints done = Propose(random, d, draw); Any(~done);) {
    // A lane's stream does not depend on its neighbours, and so not on the instruction set.
    RandomLanes before = random;
    Vec again;
    Ints accepted = Propose(random, d, again);
    random.Rewind(done, before);
    draw = Select(done, draw, again);
    done |= accepted;
  }
  return Any(~valid) ? Select(valid, shift + draw, Log(shape)) : shift + draw;
}

void LogGammaDraw(Call& call) {
  Dim size, two{2};
  const float* shapes = call.In<float>(size);
  const uint32_t* key = call.In<uint32_t>(two);
  float* out = call.Out<float>(size);
  if (call.error()) return;
  const int64_t chunks = (size + kChunk - 1) / kChunk, tasks = NumTasks(call, 16 * size);
  Parallel(call, tasks, [&](int64_t task) {
    for (int64_t chunk = chunks * task / tasks; chunk < chunks * (task + 1) / tasks; chunk++) {
      const int64_t first = chunk * kChunk, used = Min(kChunk, size - first);
      float values[kChunk];
      memcpy(values, shapes + first, used * sizeof(float));
      for (int64_t i = used; i % kPadding; i++) values[i] = 1;
      Random seeds(key, chunk);
      for (int lane = 0; lane < kPadding; lane += kLanes) {
        RandomLanes random(seeds);
        for (int64_t at = lane; at < used; at += kPadding) {
          Store(values + at, LogGamma(random, Load(values + at)));
        }
      }
      memcpy(out + first, values, used * sizeof(float));
    }
  });
}

}  // namespace

HANDLER(topica_log_gamma_draw, LogGammaDraw)

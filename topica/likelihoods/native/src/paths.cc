// Topics in a tree: a document mixes the L topics along one of P paths.
#include "rows.h"

namespace {

constexpr int kRun = 64;  // non-zeros whose rows are visited for one vector of paths after another

// body(depth), with the usual depth as a constant so that the loops over levels unroll.
template <typename Body>
void WithDepth(int64_t depth, Body body) {
  return depth == 3 ? body(Width<3>()) : body(depth);
}

// The sum of log(mean(word)), as the log of a product whose exponent is kept apart.
template <typename Mean>
INLINE Vec SumOfLogs(const int32_t* words, int size, Mean mean) {
  Vec product = Splat(1), sum = {};
  Bits exponents = {};
  Ints usual = ~Ints{};
  for (int i = 0; i < size; i++) {
    Vec x = mean(words[i]);
    usual &= (x >= kLeastNormal) & (x < 0x1p126f);
    Bits bits = (Bits)(product * x);
    exponents += bits >> 23;
    product = (Vec)((bits & 0x007fffff) | 0x3f800000);
  }
  if (!Any(~usual)) {
    Vec powers = __builtin_convertvector((Ints)exponents - 127 * size, Vec);
    return LogOfNormal(product) + kLn2Low * powers + kLn2High * powers;
  }
  for (int i = 0; i < size; i++) sum += Log(mean(words[i]));
  return sum;
}

// Each document's sum of count * log(mean) on every path. A word's row of the table is (L, P).
void PathValues(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows}, num_levels, paths;
  const float* levels = call.In<float>(docs, num_levels);
  float* out = call.Out<float>(docs, paths);
  call.Require(paths % kPadding == 0 && num_levels * paths == table.width);
  if (call.error()) return;
  const int64_t width = table.width, size = paths;
  WithDepth(num_levels, [&](auto depth) {
    OverDocuments(call, csr, table.words, size, [&](int64_t first, int64_t last) {
      memset(out + first * size, 0, (last - first) * size * sizeof(float));
      for (int64_t d = first; d < last; d++) {
        const float* own = levels + d * depth;
        for (int64_t begin = csr.starts[d], end = csr.starts[d + 1]; begin < end; begin += kRun) {
          // Most counts are 1, and need no log of their own.
          int32_t singles[kRun], others[kRun];
          int num_singles = 0, num_others = 0;
          for (int64_t at = begin; at < Min(begin + kRun, end); at++) {
            const bool single = csr.counts[at] == 1;
            singles[num_singles] = csr.columns[at], others[num_others] = at;
            num_singles += single, num_others += !single & (csr.counts[at] > 0);
          }
          for (int64_t p = 0; p < size; p += kLanes) {
            auto mean = [&](int64_t word) {
              const float* row = table.data + word * width + p;
              Vec sum = own[0] * Load(row);
              for (int64_t l = 1; l < depth; l++) sum += own[l] * Load(row + l * size);
              return sum;
            };
            Vec sum = SumOfLogs(singles, num_singles, mean);
            for (int i = 0; i < num_others; i++) {
              sum += csr.counts[others[i]] * Log(mean(csr.columns[others[i]]));
            }
            Store(out + d * size + p, Load(out + d * size + p) + sum);
          }
        }
      }
    });
  });
}

// The paths that each document is on, as topic numbers, and their weights.
struct Choices {
  Dim docs, size, depth;
  const float* levels;
  const int32_t* nodes;
  const float* weights;

  Choices(Call& call, int64_t width)
      : levels(call.In<float>(docs, depth)),
        nodes(call.In<int32_t>(docs, size, depth)),
        weights(call.In<float>(docs, size)) {
    if (call.error()) return;
    uint32_t bad = 0;
    for (int64_t i = 0; i < docs * size * depth; i++) bad |= (uint32_t)nodes[i] >= (uint32_t)width;
    call.Require(!bad, "a path has a topic that is out of range");
  }
};

// The gradient of the chosen paths' weighted values in the levels' shares,
void PathDocuments(Call& call) {
  Csr csr(call);
  Table table(call);
  Choices chosen(call, table.width);
  float* out = call.Out<float>(chosen.docs, chosen.depth);
  call.Require(chosen.docs == csr.rows);
  if (call.error()) return;
  const int64_t width = table.width, size = chosen.size;
  WithDepth(chosen.depth, [&](auto depth) {
    OverDocuments(call, csr, table.words, size * depth, [&](int64_t first, int64_t last) {
      Scratch<Vec> memory(call, 2 * depth);
      if (!memory) return;
      Vec* __restrict along = memory, * __restrict sums = along + depth;
      for (int64_t d = first; d < last; d++) {
        const float* own = chosen.levels + d * depth;
        for (int64_t l = 0; l < depth; l++) sums[l] = Vec{};
        for (int64_t choice = d * size; choice < (d + 1) * size; choice++) {
          if (chosen.weights[choice] == 0) continue;
          const int32_t* path = chosen.nodes + choice * depth;
          for (int64_t at = csr.starts[d], end = csr.starts[d + 1]; at < end; at += kLanes) {
            Batch batch(csr, at, end);
            Vec mean = {};
            for (int64_t l = 0; l < depth; l++) {
              Vec topic = {};
              for (int i = 0; i < kLanes; i++) {
                topic[i] = table.data[batch.columns[i] * width + path[l]];
              }
              mean += own[l] * (along[l] = topic);
            }
            Vec ratio = batch.counts / Select(batch.counts > 0.0f, mean, Splat(1));
            for (int64_t l = 0; l < depth; l++)
              sums[l] += chosen.weights[choice] * ratio * along[l];
          }
        }
        for (int64_t l = 0; l < depth; l++) out[d * depth + l] = Sum(sums[l]);
      }
    });
  });
}

// and in the topics.
void PathWords(Call& call) {
  Csr csr(call);
  Table table(call);
  Choices chosen(call, table.width);
  float* out = call.Out<float>(table.groups, table.words, table.width);
  if (call.error()) return;
  const int64_t width = table.width, size = chosen.size;
  WithDepth(chosen.depth, [&](auto depth) {
    auto run = [&](int64_t word, int64_t begin, int64_t end) {
      const float* row = table.data + word * width;
      float* __restrict into = out + word * width;
      for (int64_t at = begin; at < end; at++) {
        const int64_t d = csr.columns[at];
        const float *own = chosen.levels + d * depth, count = csr.counts[at];
        for (int64_t choice = d * size; count > 0 && choice < (d + 1) * size; choice++) {
          const int32_t* path = chosen.nodes + choice * depth;
          float mean = 0;
          for (int64_t l = 0; l < depth; l++) mean += own[l] * row[path[l]];
          const float ratio = chosen.weights[choice] * (count / mean);
          for (int64_t l = 0; l < depth; l++) into[path[l]] += ratio * own[l];
        }
      }
    };
    OverWords(call, csr, chosen.docs, table.groups, table.words, width, out, 2 * size * depth, run);
  });
}

}  // namespace

HANDLER(topica_path_values, PathValues)
HANDLER(topica_path_documents, PathDocuments)
HANDLER(topica_path_words, PathWords)

// Topics in a tree: a document mixes the L topics along one of P paths.
#include "rows.h"

namespace {

// Each document's sum of count * log(mean) on every path. A word's row of the table is (L, P).
void PathValues(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows}, depth, paths;
  const float* levels = call.In<float>(docs, depth);
  float* out = call.Out<float>(docs, paths);
  call.Require(paths % kPadding == 0 && depth * paths == table.width);
  if (call.error()) return;
  const int64_t width = table.width, size = paths, num_levels = depth;
  OverDocuments(call, csr, table.words, 2 * size, [&](int64_t first, int64_t last) {
    memset(out + first * size, 0, (last - first) * size * sizeof(float));
    for (int64_t d = first; d < last; d++) {
      const float* own = levels + d * num_levels;
      float* sums = out + d * size;
      for (int64_t at = csr.starts[d]; at < csr.starts[d + 1]; at++) {
        const float *row = table.data + csr.columns[at] * width, count = csr.counts[at];
        if (!(count > 0)) continue;
        for (int64_t p = 0; p < size; p += kLanes) {
          Vec mean = own[0] * Load(row + p);
          for (int64_t l = 1; l < num_levels; l++) mean += own[l] * Load(row + l * size + p);
          Store(sums + p, Load(sums + p) + count * Log(mean));
        }
      }
    }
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

  // add(level, topic, weight * count / mean) along each of a document's paths, for one word.
  template <typename Add>
  void Visit(int64_t doc, const float* row, float count, Add add) const {
    if (!(count > 0)) return;
    const float* own = levels + doc * depth;
    for (int64_t choice = doc * size; choice < (doc + 1) * size; choice++) {
      const int32_t* path = nodes + choice * depth;
      float mean = 0;
      for (int64_t l = 0; l < depth; l++) mean += own[l] * row[path[l]];
      float ratio = weights[choice] * (count / mean);
      for (int64_t l = 0; l < depth; l++) add(l, path[l], ratio);
    }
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
  const int64_t depth = chosen.depth;
  OverDocuments(call, csr, table.words, 4 * chosen.size * depth, [&](int64_t first, int64_t last) {
    memset(out + first * depth, 0, (last - first) * depth * sizeof(float));
    for (int64_t d = first; d < last; d++) {
      for (int64_t at = csr.starts[d]; at < csr.starts[d + 1]; at++) {
        const float* row = table.data + csr.columns[at] * table.width;
        chosen.Visit(d, row, csr.counts[at], [&](int64_t level, int64_t topic, float ratio) {
          out[d * depth + level] += ratio * row[topic];
        });
      }
    }
  });
}

// and in the topics.
void PathWords(Call& call) {
  Csr csr(call);
  Table table(call);
  Choices chosen(call, table.width);
  float* out = call.Out<float>(table.groups, table.words, table.width);
  if (call.error()) return;
  const int64_t width = table.width, depth = chosen.depth;
  auto run = [&](int64_t word, int64_t begin, int64_t end) {
    const float* row = table.data + word * width;
    for (int64_t at = begin; at < end; at++) {
      int64_t d = csr.columns[at];
      chosen.Visit(d, row, csr.counts[at], [&](int64_t level, int64_t topic, float ratio) {
        out[word * width + topic] += ratio * chosen.levels[d * depth + level];
      });
    }
  };
  OverWords(call, csr, chosen.docs, table.groups, table.words, width, out, 4 * chosen.size * depth,
            run);
}

}  // namespace

HANDLER(topica_path_values, PathValues)
HANDLER(topica_path_documents, PathDocuments)
HANDLER(topica_path_words, PathWords)

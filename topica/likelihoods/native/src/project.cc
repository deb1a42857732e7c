// Products of the counts with a factor.
#include "rows.h"

namespace {

INLINE void ProjectRow(const Csr& csr, int64_t begin, int64_t end, const float* factor,
                       int64_t width, float* out) {
  for (int64_t at = begin; at < end; at += kLanes) {
    Batch batch(csr, at, end);
    float counts[kLanes];
    Store(counts, batch.counts);
    AddRows(batch, counts, factor, width, out);
  }
}

// counts @ topics.T
void Project(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows};
  Groups groups{call.Optional<int32_t>(docs), table.groups};
  float* out = call.Out<float>(docs, table.width);
  if (call.error()) return;
  WithWidth(table.width, [&](auto width) {
    OverDocuments(call, csr, table.words, Cycles(width) / 2, [&](int64_t first, int64_t last) {
      memset(out + first * width, 0, (last - first) * width * sizeof(float));
      for (int64_t d = first; d < last; d++) {
        ProjectRow(csr, csr.starts[d], csr.starts[d + 1], table[groups[d]], width, out + d * width);
      }
    });
  });
}

// counts.T @ shares, within each group.
void ProjectBack(Call& call) {
  Csr csr(call);
  Dim docs, padded, num_groups, words;
  const float* shares = call.In<float>(docs, padded);
  const int32_t* codes = call.Optional<int32_t>(docs);
  float* out = call.Out<float>(num_groups, words, padded);
  call.Require(num_groups > 0 && padded % kPadding == 0);
  if (call.error()) return;
  Groups groups{codes, num_groups};
  WithWidth(padded, [&](auto width) {
    auto run = [&](int64_t word, int64_t begin, int64_t end) {
      if (groups.size == 1) return ProjectRow(csr, begin, end, shares, width, out + word * width);
      for (int64_t at = begin; at < end; at++) {
        const float *row = shares + csr.columns[at] * (int64_t)width, count = csr.counts[at];
        float* into = out + (groups[csr.columns[at]] * words + word) * width;
        for (int64_t k = 0; k < width; k += kLanes) {
          Store(into + k, Load(into + k) + count * Load(row + k));
        }
      }
    };
    OverWords(call, csr, docs, num_groups, words, width, out, Cycles(width) / 2, run);
  });
}

}  // namespace

HANDLER(topica_project, Project)
HANDLER(topica_project_back, ProjectBack)

// Each document's sum of count * log(shares @ topics), and its gradients in both factors.
#include "rows.h"

namespace {

void SweepDocuments(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows};
  Groups groups{call.Optional<int32_t>(docs), table.groups};
  const float* shares = call.In<float>(docs, table.width);
  float* values = call.Out<float>(docs);
  float* out = call.Out<float>(docs, table.width);
  if (call.error()) return;
  WithWidth(table.width, [&](auto width) {
    OverDocuments(call, csr, table.words, Cycles(width), [&](int64_t first, int64_t last) {
      memset(out + first * width, 0, (last - first) * width * sizeof(float));
      for (int64_t d = first; d < last; d++) {
        values[d] = SweepRow<true>(csr, csr.starts[d], csr.starts[d + 1], shares + d * width,
                                   table[groups[d]], nullptr, width, out + d * width);
      }
    });
  });
}

// As SweepRow, for a word whose topics differ from one document to the next.
INLINE void SweepGroupedWord(const Csr& csr, int64_t begin, int64_t end, const float* topics,
                             int64_t stride, Groups groups, const float* shares,
                             const float* weights, int64_t width, float* out) {
  for (int64_t at = begin; at < end; at += kLanes) {
    Batch batch(csr, at, end);
    Vec sums[kLanes];
    int64_t offsets[kLanes];
    for (int i = 0; i < kLanes; i++) {
      offsets[i] = groups[batch.columns[i]] * stride;
      const float *own = topics + offsets[i], *row = shares + batch.columns[i] * width;
      Vec sum = {};
      for (int64_t k = 0; k < width; k += kLanes) sum += Load(own + k) * Load(row + k);
      sums[i] = sum;
    }
    Vec ratios = batch.counts / Select(batch.counts > 0.0f, Sums(sums), Splat(1));
    for (int i = 0; i < Min(kLanes, end - at); i++) {
      float ratio = weights ? ratios[i] * weights[batch.columns[i]] : ratios[i];
      const float* row = shares + batch.columns[i] * width;
      float* into = out + offsets[i];
      for (int64_t k = 0; k < width; k += kLanes) {
        Store(into + k, Load(into + k) + ratio * Load(row + k));
      }
    }
  }
}

// The means are computed again, which costs less than fetching them from document order.
void SweepWords(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs;
  const float* shares = call.In<float>(docs, table.width);
  Groups groups{call.Optional<int32_t>(docs), table.groups};
  const float* weights = call.Optional<float>(docs);
  float* out = call.Out<float>(table.groups, table.words, table.width);
  if (call.error()) return;
  WithWidth(table.width, [&](auto width) {
    auto run = [&](int64_t word, int64_t begin, int64_t end) {
      const float* own = table.data + word * width;
      if (groups.size == 1) {
        SweepRow<false>(csr, begin, end, own, shares, weights, width, out + word * width);
      } else {
        SweepGroupedWord(csr, begin, end, own, table.words * width, groups, shares, weights, width,
                         out + word * width);
      }
    };
    OverWords(call, csr, docs, table.groups, table.words, width, out, Cycles(width), run);
  });
}

}  // namespace

HANDLER(topica_sweep_documents, SweepDocuments)
HANDLER(topica_sweep_words, SweepWords)

// Minus the Hessian of each document's sum of count * log(shares @ topics), in its shares.
#include "rows.h"

namespace {

constexpr int64_t kRows = 64;  // that are scaled, and then multiplied together

// Adds the lower triangle of rows.T @ rows to `out`, in tiles that stay in registers.
INLINE void AddGram(const float* rows, int64_t size, int64_t width, float* out) {
  for (int64_t top = 0; top < width; top += kPadding) {
    for (int64_t left = 0; left < top + kPadding; left += kLanes) {
      Vec sums[kPadding] = {};
      for (const float* row = rows; row < rows + size * width; row += width) {
        Vec part = Load(row + left);
        for (int i = 0; i < kPadding; i++) sums[i] += row[top + i] * part;
      }
      for (int i = 0; i < kPadding; i++) {
        float* into = out + (top + i) * width + left;
        Store(into, Load(into) + sums[i]);
      }
    }
  }
}

void Information(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows}, topics;
  Groups groups{call.Optional<int32_t>(docs), table.groups};
  const float* shares = call.In<float>(docs, table.width);
  float* out = call.Out<float>(docs, topics, topics);
  call.Require(topics <= table.width);
  if (call.error()) return;
  const int64_t width = table.width, size = topics;
  OverDocuments(call, csr, table.words, 10 + width * width / 16, [&](int64_t first, int64_t last) {
    Scratch<float> scaled(call, kRows * width), gram(call, width * width);
    if (!scaled || !gram) return;
    for (int64_t d = first; d < last; d++) {
      const float* factor = table[groups[d]];
      memset(gram, 0, width * width * sizeof(float));
      for (int64_t begin = csr.starts[d]; begin < csr.starts[d + 1]; begin += kRows) {
        int64_t end = Min(begin + kRows, csr.starts[d + 1]);
        for (int64_t at = begin; at < end; at += kLanes) {
          Batch batch(csr, at, end);
          // A squared mean could underflow.
          Vec roots = Sqrt(batch.counts) / Means(batch, shares + d * width, factor, width);
          for (int i = 0; i < kLanes; i++) {
            const float* row = factor + batch.columns[i] * width;
            float* into = scaled + (at - begin + i) * width;
            for (int64_t k = 0; k < width; k += kLanes) Store(into + k, roots[i] * Load(row + k));
          }
        }
        AddGram(scaled, end - begin, width, gram);
      }
      float* matrix = out + d * size * size;
      for (int64_t i = 0; i < size; i++) {
        for (int64_t j = 0; j <= i; j++) {
          matrix[i * size + j] = matrix[j * size + i] = gram[i * width + j];
        }
      }
    }
  });
}

}  // namespace

HANDLER(topica_information, Information)

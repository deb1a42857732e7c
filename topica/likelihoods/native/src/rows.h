// The inner loops: a row of the counts against the rows of a factor that its columns name.
#pragma once

#include "csr.h"
#include "special.h"

// As many non-zeros as a vector has lanes. Spare lanes repeat the first, with a count of zero.
struct Batch {
  Vec counts;
  uint32_t columns[kLanes];

  Batch() = default;
  Batch(const Csr& csr, int64_t at, int64_t end) {
    Ints used = FirstLanes(end - at), own;
    memcpy(&own, csr.columns + at, sizeof own);
    own = (used & own) | (~used & csr.columns[at]);
    memcpy(columns, &own, sizeof own);
    counts = Select(used, Load(csr.counts + at), Vec{});
  }
};

// Lane i is the dot product of `own` and the batch's i-th row of `factor`; 1 where it has no count.
INLINE Vec Means(const Batch& batch, const float* own, const float* factor, int64_t width) {
  Vec sums[kLanes];
  const float* rows[kLanes];
  for (int i = 0; i < kLanes; i++) {
    rows[i] = factor + batch.columns[i] * width;
    sums[i] = Load(own) * Load(rows[i]);
  }
  for (int64_t k = kLanes; k < width; k += kLanes) {
    Vec part = Load(own + k);
    for (int i = 0; i < kLanes; i++) sums[i] += part * Load(rows[i] + k);
  }
  return Select(batch.counts > 0.0f, Sums(sums), Splat(1));
}

// Adds to `out` the batch's rows of `factor`, each times its weight.
INLINE void AddRows(const Batch& batch, const float* weights, const float* factor, int64_t width,
                    float* out) {
  Vec scales[kLanes];
  const float* rows[kLanes];
  for (int i = 0; i < kLanes; i++) {
    rows[i] = factor + batch.columns[i] * width;
    scales[i] = Splat(weights[i]);
  }
  for (int64_t k = 0; k < width; k += kLanes) {
    Vec even = scales[0] * Load(rows[0] + k), odd = scales[1] * Load(rows[1] + k);
    for (int i = 2; i < kLanes; i += 2) {
      even += scales[i] * Load(rows[i] + k);
      odd += scales[i + 1] * Load(rows[i + 1] + k);
    }
    Store(out + k, Load(out + k) + (even + odd));
  }
}

// Adds to `out` the gradient in `own` of sum(count * log(own . factor[column])), with each term
// times `weights[column]` if there are any. With kValue, returns that sum, unweighted.
template <bool kValue>
INLINE float SweepRow(const Csr& csr, int64_t begin, int64_t end, const float* own,
                      const float* factor, const float* weights, int64_t width, float* out) {
  // Batches go through each stage together, which hides its latency, while their rows fit in L1.
  constexpr int kMost = 8;
  const int together = width <= 64 ? kMost : width <= 256 ? 2 : 1;
  Vec value = {};
  for (int64_t at = begin; at < end;) {
    Batch batches[kMost];
    float ratios[kMost][kLanes];
    int size = 0;
    for (; size < together && at < end; size++, at += kLanes) batches[size] = Batch(csr, at, end);
    for (int j = 0; j < size; j++) Store(ratios[j], Means(batches[j], own, factor, width));
    for (int j = 0; j < size; j++) {
      Vec means = Load(ratios[j]);
      if (kValue) value += batches[j].counts * Log(means);
      Store(ratios[j], batches[j].counts / means);
      for (int i = 0; weights && i < kLanes; i++) ratios[j][i] *= weights[batches[j].columns[i]];
    }
    for (int j = 0; j < size; j++) AddRows(batches[j], ratios[j], factor, width, out);
  }
  return kValue ? Sum(value) : 0;
}

template <int64_t kWidth>
struct Width {
  constexpr operator int64_t() const { return kWidth; }
};

// body(width), with narrow widths as constants so that the loops over a row unroll.
template <typename Body>
void WithWidth(int64_t width, Body body) {
  switch (width) {
    case 8:
      return body(Width<8>());
    case 16:
      return body(Width<16>());
    case 24:
      return body(Width<24>());
    case 32:
      return body(Width<32>());
    default:
      return body(width);
  }
}

// The cycles that one non-zero takes, roughly.
INLINE int64_t Cycles(int64_t width) { return 4 + width / 4; }

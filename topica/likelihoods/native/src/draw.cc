// Drawing each token's topic in proportion to shares * topics, and counting the draws.
#include "random.h"
#include "rows.h"

namespace {

constexpr int kStripes = 128, kPending = 256;

// The counts of (group, topic, word), which all tasks add to. Integers sum alike in any order.
struct Totals {
  int32_t* cells;
  int shift;  // from a cell to its stripe
  struct alignas(64) {
    bool held;
  } locks[kStripes];
};

// A task's additions to the totals. They wait until there are enough to repay a stripe's lock.
class Tally {
 public:
  Tally(Call& call, Totals& totals)
      : call_(call), totals_(totals), pending_(call, kStripes * kPending) {}
  ~Tally() {
    for (int stripe = 0; stripe < kStripes; stripe++) Flush(stripe);
  }
  bool ready() const { return pending_; }

  void Add(int64_t cell, int32_t tokens) {
    int64_t stripe = cell >> totals_.shift;
    pending_[stripe * kPending + sizes_[stripe]++] = {(uint32_t)(cell - (stripe << totals_.shift)),
                                                      tokens};
    if (sizes_[stripe] == kPending) Flush(stripe);
  }

 private:
  struct Addition {
    uint32_t offset;
    int32_t tokens;
  };

  void Flush(int64_t stripe) {
    if (!sizes_[stripe]) return;
    int32_t* cells = totals_.cells + (stripe << totals_.shift);
    const Addition* additions = pending_ + stripe * kPending;
    bool overflow = false, *lock = &totals_.locks[stripe].held;
    for (int turns = 0; __atomic_test_and_set(lock, __ATOMIC_ACQUIRE);) Wait(turns);
    for (int i = 0, size = sizes_[stripe]; i < size; i++) {
      int32_t* cell = cells + additions[i].offset;
      overflow |= __builtin_add_overflow(*cell, additions[i].tokens, cell);
    }
    __atomic_clear(lock, __ATOMIC_RELEASE);
    call_.Require(!overflow, "a topic has 2^31 or more tokens of one word in one block");
    sizes_[stripe] = 0;
  }

  Call& call_;
  Totals& totals_;
  Scratch<Addition> pending_;
  int sizes_[kStripes] = {};
};

// Row k of `sums` becomes, for each lane's word, the sum of shares * topics up to topic k.
INLINE void Accumulate(const Batch& batch, const float* shares, const float* factor, int64_t width,
                       float* sums) {
  Vec sum = {};
  for (int64_t k = 0; k < width; k += kLanes) {
    Vec square[kLanes];
    for (int i = 0; i < kLanes; i++) {
      square[i] = Load(shares + k) * Load(factor + batch.columns[i] * width + k);
    }
    Transpose(square);
    for (int i = 0; i < kLanes; i++) Store(sums + (k + i) * kLanes, sum += square[i]);
  }
}

// The first topic whose sum exceeds `x`, in the lane that `sums` points into.
INLINE int64_t Search(const float* sums, int64_t topics, float x) {
  int64_t low = 0;
  for (int64_t size = topics; size > 1; size -= size / 2) {
    low += sums[(low + size / 2 - 1) * kLanes] <= x ? size / 2 : 0;
  }
  return low;
}

// A multinomial as a chain of binomials, at a cost that does not grow with the count.
template <typename Add>
void DrawMany(int64_t count, const float* shares, const float* row, int64_t topics, double* sums,
              Random& random, Add add) {
  double sum = 0;
  for (int64_t k = 0; k < topics; k++) sums[k] = sum += (double)shares[k] * row[k];
  for (int64_t k = topics - 1; k >= 0 && count > 0; k--) {
    int64_t tokens = k ? random.Binomial(count, (double)shares[k] * row[k] / sums[k]) : count;
    if (tokens) add(k, tokens);
    count -= tokens;
  }
}

void DrawTopics(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows}, num_topics, two{2};
  Groups groups{call.Optional<int32_t>(docs), table.groups};
  const float* all_shares = call.In<float>(docs, table.width);
  const uint32_t* key = call.In<uint32_t>(two);
  float* out = call.Out<float>(docs, num_topics);
  Totals totals = {call.Out<int32_t>(table.groups, num_topics, table.words), 0, {}};
  if (call.error()) return;
  const int64_t topics = num_topics, words = table.words, width = table.width;
  const int64_t cells = table.groups * topics * words, clearing = NumTasks(call, cells);
  while (cells >> totals.shift >= kStripes) totals.shift++;
  if (!call.Require(topics > 0 && topics <= width && totals.shift <= 32)) return;
  Parallel(call, clearing, [&](int64_t task) {
    int64_t first = cells * task / clearing, last = cells * (task + 1) / clearing;
    memset(totals.cells + first, 0, (last - first) * sizeof(int32_t));
  });

  OverDocuments(call, csr, words, 3 * Cycles(width), [&](int64_t first, int64_t last) {
    Scratch<float> sums(call, width * kLanes);
    Scratch<double> exact_sums(call, topics);
    Scratch<int64_t> drawn(call, topics);
    Tally tally(call, totals);
    if (!sums || !exact_sums || !drawn || !tally.ready()) return;
    for (int64_t d = first; d < last; d++) {
      const float *shares = all_shares + d * width, *factor = table[groups[d]];
      Random random((uint64_t)key[0] << 32 | key[1], d);
      bool valid = true;
      memset(drawn, 0, topics * sizeof(int64_t));
      for (int64_t at = csr.starts[d], end = csr.starts[d + 1]; at < end; at += kLanes) {
        Batch batch(csr, at, end);
        Accumulate(batch, shares, factor, width, sums);
        Vec total = Load(sums + (topics - 1) * kLanes), x = {};
        // Most counts are 1, so every word's first token is drawn at once.
        for (int i = 0; i < kLanes; i++) x[i] = random.Uniform();
        x *= total;
        Ints firsts = {};
        for (int64_t k = 0; k < topics - 1; k++) firsts -= Load(sums + k * kLanes) <= x;
        for (int i = 0; i < kLanes; i++) {
          float count = batch.counts[i];
          if (count == 0) continue;
          bool whole = count > 0 && count < 0x1p31f && count == (int32_t)count;
          if (!(whole && total[i] >= kLeastNormal && total[i] < kInfinity)) {
            valid = false;
            continue;
          }
          auto add = [&](int64_t k, int64_t tokens) {
            drawn[k] += tokens;
            tally.Add((groups[d] * topics + k) * words + batch.columns[i], (int32_t)tokens);
          };
          add(firsts[i], 1);
          int64_t rest = (int64_t)count - 1;
          if (rest > 8 * topics) {
            DrawMany(rest, shares, factor + batch.columns[i] * width, topics, exact_sums, random,
                     add);
            continue;
          }
          for (; rest > 0; rest--) add(Search(sums + i, topics, random.Uniform() * total[i]), 1);
        }
      }
      for (int64_t k = 0; k < topics; k++) out[d * topics + k] = valid ? drawn[k] : kNaN;
    }
  });
}

}  // namespace

HANDLER(topica_draw_topics, DrawTopics)

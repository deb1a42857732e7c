// A table of whole counts that all tasks add to. Integers sum alike in any order.
#pragma once

#include "pool.h"

// Each thread adds to a copy of its own, if the copies cost less than the additions. Otherwise
// there is one table, with a lock on each stripe of it.
class Totals {
 public:
  // `out` holds the first copy, until Finish turns it into floats.
  Totals(Call& call, float* out, int64_t cells, int64_t additions)
      : call_(call),
        cells_(cells),
        threads_(NumThreads(call)),
        copies_(threads_ <= kStripes && (threads_ - 1) * cells <= 4 * additions ? threads_ : 1),
        first_((Cell*)out),
        others_(call, (copies_ - 1) * cells) {
    while (cells >> shift_ >= kStripes) shift_++;
    call.Require(shift_ <= 32);
    OverCells([&](int64_t begin, int64_t end) { memset(out + begin, 0, 4 * (end - begin)); });
  }

  void Finish() {
    OverCells([&](int64_t begin, int64_t end) {
      for (int64_t copy = 1; copy < copies_; copy++) {
        const Cell* other = Copy(copy);
        for (int64_t i = begin; i < end; i++) first_[i] += other[i];
      }
      for (int64_t i = begin; i < end; i++) {
        float total = first_[i];
        memcpy(first_ + i, &total, sizeof total);
      }
    });
  }

 private:
  friend class Tally;
  typedef uint32_t Cell;
  static constexpr int kStripes = 128;

  Cell* Copy(int64_t number) const { return number ? others_ + (number - 1) * cells_ : first_; }
  bool TryLock(int64_t i) { return !__atomic_test_and_set(&locks_[i].held, __ATOMIC_ACQUIRE); }
  void Unlock(int64_t i) { __atomic_clear(&locks_[i].held, __ATOMIC_RELEASE); }

  template <typename Body>
  void OverCells(Body body) {
    if (call_.error()) return;
    int64_t tasks = NumTasks(call_, cells_ * copies_);
    Parallel(call_, tasks,
             [&](int64_t task) { body(cells_ * task / tasks, cells_ * (task + 1) / tasks); });
  }

  Call& call_;
  const int64_t cells_, threads_, copies_;
  Cell* const first_;
  Scratch<Cell> others_;
  int shift_ = 0;  // from a cell to its stripe
  struct alignas(64) {
    bool held;
  } locks_[kStripes] = {};  // of the copies, or else of the stripes
};

// One task's additions to the totals.
class Tally {
 public:
  Tally(Call& call, Totals& totals)
      : totals_(totals),
        shared_(totals.copies_ < totals.threads_),
        pending_(call, shared_ ? Totals::kStripes * kPending : 0) {
    if (shared_) return;
    while (!totals.TryLock(copy_)) copy_ = (copy_ + 1) % totals.copies_;
    own_ = totals.Copy(copy_);
  }
  ~Tally() {
    if (!shared_) totals_.Unlock(copy_);
    for (int stripe = 0; shared_ && stripe < Totals::kStripes; stripe++) Flush(stripe);
  }
  bool ready() const { return pending_; }

  // Calls body(add), where add(cell, tokens) counts them.
  template <typename Body>
  void With(Body body) {
    if (shared_) return body([this](int64_t cell, uint32_t tokens) { Defer(cell, tokens); });
    body([own = own_](int64_t cell, uint32_t tokens) { own[cell] += tokens; });
  }

 private:
  static constexpr int kPending = 128;
  struct Addition {
    uint32_t offset, tokens;
  };

  // Additions wait until there are enough to repay a stripe's lock.
  void Defer(int64_t cell, uint32_t tokens) {
    int64_t stripe = cell >> totals_.shift_;
    uint32_t offset = cell - (stripe << totals_.shift_);
    pending_[stripe * kPending + sizes_[stripe]++] = {offset, tokens};
    if (sizes_[stripe] == kPending) Flush(stripe);
  }

  void Flush(int64_t stripe) {
    if (!sizes_[stripe]) return;
    Totals::Cell* cells = totals_.first_ + (stripe << totals_.shift_);
    const Addition* additions = pending_ + stripe * kPending;
    for (int turns = 0; !totals_.TryLock(stripe);) Wait(turns);
    for (int i = 0, size = sizes_[stripe]; i < size; i++) {
      cells[additions[i].offset] += additions[i].tokens;
    }
    totals_.Unlock(stripe);
    sizes_[stripe] = 0;
  }

  Totals& totals_;
  const bool shared_;
  Scratch<Addition> pending_;
  int64_t copy_ = 0;
  Totals::Cell* own_ = nullptr;
  int sizes_[Totals::kStripes] = {};
};

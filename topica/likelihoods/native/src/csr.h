// The counts, by document and by word, and how their rows are dealt to tasks.
//
// One task computes all of a row of any result, in the order of the matrix. So no result depends on
// the number of tasks, and no task needs a table of its own.
#pragma once

#include "pool.h"

struct Csr {
  const int32_t* starts;
  const int32_t* columns;
  const float* counts;
  int64_t rows;

  explicit Csr(Call& call) {
    Dim pointers, capacity;
    starts = call.In<int32_t>(pointers);
    columns = call.In<int32_t>(capacity);
    counts = call.In<float>(capacity);
    rows = pointers - 1;
    if (!call.Require(rows >= 0) || call.error()) return;
    // A row is read in whole vectors, so the last needs room after it.
    int32_t bad = starts[0] != 0 || starts[rows] > capacity - kPadding;
    for (int64_t i = 0; i < rows; i++) bad |= starts[i] > starts[i + 1];
    call.Require(!bad, "the counts' row pointers are out of order or out of range");
  }

  int64_t size() const { return starts[rows]; }

  bool Check(Call& call, int64_t first, int64_t last, int64_t width) const {
    uint32_t bad = 0;
    for (int64_t i = starts[first], end = starts[last]; i < end; i++) {
      bad |= (uint32_t)columns[i] >= (uint32_t)width;
    }
    return call.Require(!bad, "the counts have an index that is out of range");
  }
};

// Each document's set of topics. A code that is out of range reads the first set, and the caller
// in Python makes that document's results NaN.
struct Groups {
  const int32_t* codes;
  int64_t size;
  int64_t operator[](int64_t doc) const {
    return codes && (uint32_t)codes[doc] < size ? codes[doc] : 0;
  }
};

// The topics, with a padded row of `width` for each group and word.
struct Table {
  Dim groups, words, width;
  const float* data;

  explicit Table(Call& call) : data(call.In<float>(groups, words, width)) {
    call.Require(groups > 0 && width > 0 && width % kPadding == 0);
  }
  const float* operator[](int64_t group) const { return data + group * words * width; }
};

constexpr int64_t kRowCost = 8;  // in non-zeros

// The first of `size` rows that is `task`'s, where `before(row)` is the cost of those before it.
template <typename Cost>
int64_t FirstRow(int64_t task, int64_t tasks, int64_t size, Cost before) {
  int64_t low = 0, high = size, goal = before(size) * task / tasks;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (before(middle) < goal) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// body(first, last) for ranges of documents. A non-zero takes about `cycles`.
template <typename Body>
void OverDocuments(Call& call, const Csr& csr, int64_t words, int64_t cycles, Body body) {
  auto before = [&](int64_t doc) { return csr.starts[doc] + kRowCost * doc; };
  int64_t tasks = NumTasks(call, before(csr.rows) * cycles);
  Parallel(call, tasks, [&](int64_t task) {
    int64_t first = FirstRow(task, tasks, csr.rows, before);
    int64_t last = FirstRow(task + 1, tasks, csr.rows, before);
    if (csr.Check(call, first, last, words)) body(first, last);
  });
}

// body(word, begin, end) for each run of one word's non-zeros, after zeroing its rows of `out`.
//
// The matrix has a row for each panel of documents and each word. A task takes its words through
// one panel at a time, so that the panel's shares stay in cache.
template <typename Body>
void OverWords(Call& call, const Csr& csr, int64_t docs, int64_t groups, int64_t words,
               int64_t width, float* out, int64_t cycles, Body body) {
  if (!call.Require(words > 0 && csr.rows % words == 0)) return;
  auto before = [&](int64_t word) {
    int64_t cost = groups * word;
    for (int64_t row = 0; row < csr.rows; row += words) {
      cost += csr.starts[row + word] - csr.starts[row] + kRowCost * word;
    }
    return cost;
  };
  // Each task reads all the shares, so there are fewer than over documents.
  int64_t tasks = NumTasks(call, before(words) * cycles, 3);
  Parallel(call, tasks, [&](int64_t task) {
    int64_t first = FirstRow(task, tasks, words, before);
    int64_t last = FirstRow(task + 1, tasks, words, before);
    for (int64_t group = 0; group < groups; group++) {
      memset(out + (group * words + first) * width, 0, (last - first) * width * sizeof(float));
    }
    for (int64_t row = 0; row < csr.rows; row += words) {
      if (!csr.Check(call, row + first, row + last, docs)) return;
      for (int64_t word = first; word < last; word++) {
        int64_t begin = csr.starts[row + word], end = csr.starts[row + word + 1];
        if (begin < end) body(word, begin, end);
      }
    }
  });
}

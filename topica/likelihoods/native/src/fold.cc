// Many steps on one document's Dirichlet or Gamma shares, while its words' rows are in cache.
#include "rows.h"

namespace {

// A step is:
//   weights = multiplier * max(exp(E[log shares]), site floor)
//   tokens = weights * gradient of the sweep at (weights + factor floor)
//   concentration = prior + tokens
void FoldIn(Call& call) {
  Csr csr(call);
  Table table(call);
  Dim docs{csr.rows}, topics, rated, two{2};
  Groups groups{call.Optional<int32_t>(docs), table.groups};
  const float* mean_logs = call.In<float>(docs, topics);
  const float* priors = call.In<float>(docs, topics);
  const float* multipliers = call.In<float>(docs, topics);
  const float* log_rates = call.In<float>(rated, topics);  // empty for a Dirichlet
  const float* tolerances = call.In<float>(docs);
  const float* floors = call.In<float>(two);
  const int32_t* steps = call.In<int32_t>(two);  // the fewest before a document rests, and the most
  float* out = call.Out<float>(docs, topics);
  call.Require(topics <= table.width && (rated == 0 || rated == docs));
  if (call.error()) return;
  const int64_t size = topics, bytes = size * sizeof(float);
  const float site_floor = floors[0], factor_floor = floors[1];
  WithWidth(table.width, [&](auto width) {
    int64_t cycles = Cycles(width) * Min(Max(steps[1], 1), 20);
    OverDocuments(call, csr, table.words, cycles, [&](int64_t first, int64_t last) {
      Scratch<float> scratch(call, 9 * width);
      if (!scratch) return;
      float *mean_log = scratch, *prior = mean_log + width, *multiplier = prior + width;
      float *log_rate = multiplier + width, *weights = log_rate + width, *shares = weights + width;
      float *gradient = shares + width, *tokens = gradient + width, *concentration = tokens + width;
      for (int64_t d = first; d < last; d++) {
        memcpy(mean_log, mean_logs + d * size, bytes);
        memcpy(prior, priors + d * size, bytes);
        memcpy(multiplier, multipliers + d * size, bytes);
        if (rated) memcpy(log_rate, log_rates + d * size, bytes);
        memset(tokens, 0, width * sizeof(float));
        for (int32_t step = 1;; step++) {
          for (int64_t k = 0; k < width; k += kLanes) {
            Vec geometric = Exp(Load(mean_log + k));
            geometric = Select(geometric < site_floor, Splat(site_floor), geometric);
            Vec weight = Select(FirstLanes(size - k), geometric * Load(multiplier + k), Vec{});
            Store(weights + k, weight);
            Store(shares + k, weight + factor_floor);
            Store(gradient + k, Vec{});
          }
          SweepRow<false>(csr, csr.starts[d], csr.starts[d + 1], shares, table[groups[d]], nullptr,
                          width, gradient);
          Vec total = {}, moved = {};
          for (int64_t k = 0; k < width; k += kLanes) {
            Vec now = Load(shares + k) * Load(gradient + k), change = now - Load(tokens + k);
            moved += Select((change > tolerances[d]) | (change < -tolerances[d]), Splat(1), Vec{});
            Store(tokens + k, now);
            Store(concentration + k, Load(prior + k) + Load(weights + k) * Load(gradient + k));
            total += Load(concentration + k);
          }
          if (step >= steps[1] || (step >= steps[0] && Sum(moved) == 0)) break;
          Vec common = rated ? Vec{} : Digamma(Splat(Sum(total)));
          for (int64_t k = 0; k < width; k += kLanes) {
            Store(mean_log + k, Digamma(Load(concentration + k)) - common - Load(log_rate + k));
          }
        }
        memcpy(out + d * size, concentration, bytes);
      }
    });
  });
}

}  // namespace

HANDLER(topica_fold_in, FoldIn)

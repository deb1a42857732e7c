// Elementary functions of vectors, to float32's precision. The polynomials are those of Cephes.
#pragma once

#include "simd.h"

constexpr float kInfinity = __builtin_inff(), kNaN = __builtin_nanf("");
constexpr float kLeastNormal = 1.17549435e-38f;
// 1.5 * 2^23: the low bits of its sum with a small number are the nearest integer.
constexpr float kRounder = 12582912.0f;
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

// For x that is positive, finite and normal.
INLINE Vec LogOfNormal(Vec x) {
  Ints exponent = (Ints)((Bits)x - 0x3f3504f3u) >> 23;  // leaves a mantissa from sqrt(1/2)
  Vec m = (Vec)((Bits)x - ((Bits)exponent << 23)) - 1.0f, z = m * m;
  Vec e = (Vec)(exponent + (Ints)Splat(kRounder)) - kRounder;
  Vec high = (7.0376836292e-2f * m - 1.1514610310e-1f) * m + 1.1676998740e-1f;
  Vec middle = (-1.2420140846e-1f * m + 1.4249322787e-1f) * m - 1.6668057665e-1f;
  Vec low = (2.0000714765e-1f * m - 2.4999993993e-1f) * m + 3.3333331174e-1f;
  Vec cube = z * m, series = ((high * cube + middle) * cube + low) * cube;
  return m + (series + kLn2Low * e - 0.5f * z) + kLn2High * e;
}

// Subnormal numbers count as zero, as they do in XLA.
INLINE Vec Log(Vec x) {
  Vec small = Select(x < 0.0f, Splat(kNaN), Splat(-kInfinity));
  return Select(x < kLeastNormal, small, Select(x < kInfinity, LogOfNormal(x), x));
}

INLINE Vec Exp(Vec x) {
  Vec shifted = x * 1.44269504089f + kRounder, n = shifted - kRounder;
  Vec r = x - n * kLn2High - n * kLn2Low;
  Vec p = (1.9875691500e-4f * r + 1.3981999507e-3f) * r + 8.3334519073e-3f;
  p = ((p * r + 4.1665795894e-2f) * r + 1.6666665459e-1f) * r + 0.5f;
  Vec result = (p * r * r + r + 1.0f) * (Vec)(((Bits)shifted + 127u) << 23);
  return Select(x < -87.0f, Vec{}, Select(x > 88.0f, Splat(kInfinity), result));
}

// The series of topica.likelihoods.special.digamma.
INLINE Vec Digamma(Vec x) {
  Vec y = x + 3.0f, inverse = 1.0f / y, z = inverse * inverse;
  Vec series = z * (1.0f / 12 - z * (1.0f / 120 - z * (1.0f / 252 - z * (1.0f / 240))));
  Vec shift = 1.0f / x + (2.0f * x + 3.0f) / ((x + 1.0f) * (x + 2.0f));
  return Log(y) - 0.5f * inverse - series - shift;
}

// What the loader asks before it registers anything.
#include "call.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

EXPORT int topica_api_major() { return XLA_FFI_API_MAJOR; }
EXPORT int topica_api_minor() { return XLA_FFI_API_MINOR; }

// Whether the processor has AVX2 and FMA, and the operating system keeps their registers.
EXPORT int topica_has_avx2() {
#ifdef __x86_64__
  unsigned a, b, c, d, needed = bit_FMA | bit_OSXSAVE | bit_AVX;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return 0;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
#else
  return 0;
#endif
}

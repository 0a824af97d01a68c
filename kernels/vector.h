/* The vector primitives of the host kernels, for GCC and clang on x86-64 and arm64. */
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

typedef uint8_t Vector __attribute__((vector_size(16)));

#define PRIMITIVE static inline __attribute__((always_inline, unused))

PRIMITIVE Vector vector_load(const char *from) {
  Vector loaded;
  memcpy(&loaded, from, sizeof loaded);
  return loaded;
}

PRIMITIVE void vector_store(char *to, Vector value) { memcpy(to, &value, sizeof value); }

PRIMITIVE Vector vector_or(Vector a, Vector b) { return a | b; }

/* Byte i of the result of interleaving one half of two vectors, `width` bytes at a time. */
#define ZIP_BYTE(width, half, i) \
  ((i) / (width) % 2 * 16 + (half) * 8 + (i) / (2 * (width)) * (width) + (i) % (width))
#define ZIP_FOUR(w, h, i) \
  ZIP_BYTE(w, h, i), ZIP_BYTE(w, h, i + 1), ZIP_BYTE(w, h, i + 2), ZIP_BYTE(w, h, i + 3)
#define ZIP_ALL(w, h) ZIP_FOUR(w, h, 0), ZIP_FOUR(w, h, 4), ZIP_FOUR(w, h, 8), ZIP_FOUR(w, h, 12)
#if defined(__clang__)
#define ZIP(w, h) __builtin_shufflevector(a, b, ZIP_ALL(w, h))
#else
#define ZIP(w, h) __builtin_shuffle(a, b, (Vector){ZIP_ALL(w, h)})
#endif

PRIMITIVE Vector zip_low(Vector a, Vector b, int width) {
  return width == 1 ? ZIP(1, 0) : width == 2 ? ZIP(2, 0) : width == 4 ? ZIP(4, 0) : ZIP(8, 0);
}

PRIMITIVE Vector zip_high(Vector a, Vector b, int width) {
  return width == 1 ? ZIP(1, 1) : width == 2 ? ZIP(2, 1) : width == 4 ? ZIP(4, 1) : ZIP(8, 1);
}

/* The name of the instruction set behind `pick_bytes`, or null if this processor has none. */
PRIMITIVE const char *picking_level(void) {
#if defined(__x86_64__)
  return __builtin_cpu_supports("ssse3") ? "SSSE3" : NULL;
#elif defined(__aarch64__)
  return "NEON";
#else
  return NULL;
#endif
}

/* Byte i of the result is bytes[picks[i]], or 0 where the pick is 0x80. */
PRIMITIVE Vector pick_bytes(Vector bytes, Vector picks) {
#if defined(__x86_64__)
  /* Spelled out, so that nothing else in the module is compiled past the baseline. */
  __asm__("pshufb %1, %0" : "+x"(bytes) : "x"(picks));
#elif defined(__aarch64__)
  bytes = (Vector)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)picks);
#endif
  return bytes;
}

/* A store to an aligned address that need not fetch its cache line. End with `finish_streaming`. */
PRIMITIVE void vector_stream(char *to, Vector value) {
#if defined(__x86_64__)
  _mm_stream_si128((__m128i *)to, (__m128i)value);
#else
  vector_store(to, value);
#endif
}

PRIMITIVE void finish_streaming(void) {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

PRIMITIVE void prefetch(const char *address) { __builtin_prefetch(address, 0, 2); }

PRIMITIVE int64_t fetch_add(int64_t *counter, int64_t amount) {
  return __atomic_fetch_add(counter, amount, __ATOMIC_SEQ_CST);
}

PRIMITIVE int64_t peek(int64_t *counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }

PRIMITIVE int64_t exchange(int64_t *counter, int64_t value) {
  return __atomic_exchange_n(counter, value, __ATOMIC_SEQ_CST);
}

// Pack: the low BITS bits of each source byte, low bits first. One thread for each packed byte,
// which keeps the bits that belong to no element.

struct Params {
  i64 first_bit;  // below 8
  i64 count;
};

INLINE void copy_block(char* dst, const char* src, const Params& p, u32 block) {
  const i64 byte = i64(block) * THREADS + threadIdx.x;
  const i64 start = 8 * byte - p.first_bit;
  constexpr u32 MASK = (1 << BITS) - 1;

  // Both hold the packed byte in bits 8 to 15, as an element may begin in the byte before.
  u32 bits = 0, covered = 0;
  for (i64 i = start < 0 ? 0 : start / BITS; i < p.count && i * BITS < start + 8; ++i) {
    const int place = 8 + i * BITS - start;
    bits |= (load<u8>(src + i) & MASK) << place;
    covered |= MASK << place;
  }
  const u8 kept = ~covered >> 8;
  if (kept == 0xff) return;
  store(dst + byte, u8(bits >> 8 | (kept ? dst[byte] & kept : 0)));
}

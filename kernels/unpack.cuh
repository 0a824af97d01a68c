// Unpack: elements of BITS bits, low bits first, to one byte each. One thread for each element.

struct Params {
  i64 first_bit;  // below 8
  i64 count;
};

INLINE void copy_block(char* dst, const char* src, const Params& p, u32 block) {
  const i64 element = i64(block) * THREADS + threadIdx.x;
  if (element >= p.count) return;
  const u64 bit = p.first_bit + element * BITS;
  u32 bits = load<u8>(src + bit / 8);
  if (bit % 8 + BITS > 8) bits |= load<u8>(src + bit / 8 + 1) << 8;
  store(dst + element, u8(bits >> bit % 8 & ((1 << BITS) - 1)));
}

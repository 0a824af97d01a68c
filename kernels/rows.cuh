// Rows: long destination rows at any alignment, whose source runs forwards (STEP 1), runs backwards
// (STEP -1) or repeats one element (STEP 0). Each thread owns aligned chunks of the destination.

constexpr int PER_THREAD = 4;

struct Params {
  Extent extent;
  u32 count;         // chunks in all rows
  Divisor chunks;    // the most that one row touches
  int length;        // bytes in a row
  int width;         // bytes in an element
  u32 selectors[2];  // reverse or repeat the elements in 8 bytes
  Nest<MAX_AXES> rows;
};

// Fetches the source of the chunk that starts `at` bytes into the row.
INLINE Window fetch_for(const char* src, int row, int at, Part part, const Params& p) {
  if (STEP == 1) return fetch(src, row + at, part, p.extent);
  if (STEP == 0) return fetch(src, row, {0, p.width}, p.extent);
  return fetch(src, row + (p.width - CHUNK - at), {CHUNK - part.last, CHUNK - part.first},
               p.extent);
}

INLINE Vector arrange(Vector v, const Params& p) {
  if (STEP == 1) return v;
  const u32 x = __byte_perm(v.x, v.y, p.selectors[0]), y = __byte_perm(v.x, v.y, p.selectors[1]);
  if (STEP == 0) return {x, y, x, y};
  return {__byte_perm(v.z, v.w, p.selectors[0]), __byte_perm(v.z, v.w, p.selectors[1]), x, y};
}

INLINE void copy_block(char* dst, const char* src, const Params& p, u32 block) {
  const u32 first = block * PER_THREAD * THREADS + threadIdx.x;
  u32 indices[PER_THREAD], columns[PER_THREAD];
  Offsets rows[PER_THREAD];
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    indices[k] = first + k * THREADS;
    columns[k] = p.chunks.take_digit(indices[k]);
  }
  p.rows.locate(indices, rows);

  char* chunks[PER_THREAD];
  Part parts[PER_THREAD];
  Window windows[PER_THREAD] = {};
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    char* row = dst + rows[k].dst;
    const int at = int(columns[k]) * CHUNK - phase_of(row);
    chunks[k] = row + at;
    parts[k] = first + k * THREADS < p.count ? part_within(at, p.length) : Part{};
    if (!parts[k].is_empty()) windows[k] = fetch_for(src, rows[k].src, at, parts[k], p);
  }
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k)
    store_part(chunks[k], arrange(windows[k].extract(), p), parts[k]);
}

// Tile, where every row and column is whole chunks.

constexpr int LOADS = TILE_Y * CHUNKS_X / THREADS;

INLINE void load_rows(Vector* tile, const char* src, int origin, int x0, int y0, const Params& p) {
  u32 ys[LOADS];
  Offsets rows[LOADS];
  bool wanted[LOADS];
#pragma unroll
  for (int k = 0; k < LOADS; ++k) {
    ys[k] = y0 + (threadIdx.x + k * THREADS) / CHUNKS_X;
    wanted[k] = ys[k] < u32(p.y.size);
  }
  p.y.axes.locate(ys, rows);
#pragma unroll
  for (int k = 0; k < LOADS; ++k) {
    const u32 index = threadIdx.x + k * THREADS;
    const int x = x0 + index % CHUNKS_X * PER_CHUNK;
    if (wanted[k] & (x < p.x.size))
      stage(tile + slot_of(index), src + (origin + rows[k].src + x * WIDTH));
  }
}

INLINE void copy_block(char* dst, const char* src, const Params& p, u32 block) {
  __shared__ Vector tile[TILE_Y / PER_CHUNK * BAND];
  const Offsets origin = p.blocks.locate(block);
  const int x0 = p.x.tile_of(block) * TILE_X, y0 = p.y.tile_of(block) * TILE_Y;
  load_rows(tile, src, origin.src, x0, y0, p);

  u32 indices[STRIPS * STRIP];
  Offsets columns[STRIPS * STRIP];
#pragma unroll
  for (int k = 0; k < STRIPS * STRIP; ++k) indices[k] = x0 + strip_x(k / STRIP) + k % STRIP;
  p.x.axes.locate(indices, columns);
  finish_staging();
#pragma unroll
  for (int k = 0; k < STRIPS; ++k) {
    const int x = strip_x(k), y = strip_y();
    if (x >= p.x.size - x0 || y0 + y >= p.y.size) continue;
    Unsigned<STRIP * WIDTH> cells[PER_CHUNK];
    read_down(cells, tile, x, y);
#pragma unroll
    for (int c = 0; c < STRIP; ++c)
      store(dst + origin.dst + (columns[k * STRIP + c].dst + (y0 + y) * WIDTH), join(cells, c));
  }
}

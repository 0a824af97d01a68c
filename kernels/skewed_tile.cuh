// Tile, at any alignment. Each column is moved back until it starts on a multiple of SKEW bytes, so
// that only the two ends of Y are stored in pieces. For that it reads a halo of earlier rows.

constexpr u32 HALO = SKEW / WIDTH;
constexpr u32 HEIGHT = HALO + TILE_Y;
constexpr u32 ROWS_AT_ONCE = THREADS / CHUNKS_X;
// Windows wait in registers, so a large tile is loaded in rounds.
constexpr int ROUNDS = (HEIGHT - 1) / (5 * ROWS_AT_ONCE) + 1;
constexpr int LOADS = (HEIGHT - 1) / (ROUNDS * ROWS_AT_ONCE) + 1;
constexpr u32 LISTED_ROWS = ROUNDS * LOADS * ROWS_AT_ONCE;
constexpr int ABSENT = -0x7fffffff - 1;

static_assert(THREADS % (BAND - 1) == 0, "each turn of the threads must load whole bands");

// The offsets of the tile's rows in the source and of its columns in the destination, or ABSENT.
// Listing them once spares each chunk the divisions.
struct Starts {
  int rows[LISTED_ROWS], columns[TILE_X];
};

INLINE void list_starts(Starts& starts, Offsets origin, int x0, int y0, const Params& p) {
#pragma unroll
  for (u32 row = threadIdx.x; row < LISTED_ROWS; row += THREADS) {
    const u32 y = y0 - HALO + row;
    const bool wanted = y < u32(p.y.size) && p.spare_rows <= row && row < HEIGHT;
    starts.rows[row] = wanted ? origin.src + x0 * WIDTH + p.y.axes.locate(y).src : ABSENT;
  }
#pragma unroll
  for (u32 column = THREADS - 1 - threadIdx.x; column < TILE_X; column += THREADS) {
    const int x = x0 + column;
    starts.columns[column] = x < p.x.size ? origin.dst + p.x.axes.locate(x).dst : ABSENT;
  }
}

// Each thread loads the same chunk of several rows. X has `width` elements left from the tile on.
INLINE void load_rows(Vector* tile, const char* src, const int* rows, int width, const Params& p) {
  const int at = threadIdx.x % CHUNKS_X * CHUNK;
  const Part part = {0, opaque(min(min(width, TILE_X) * WIDTH - at, CHUNK))};
  if (part.is_empty()) return;
  rows = keep_in_register(rows + threadIdx.x / CHUNKS_X);
  tile = keep_in_register(tile + slot_of(threadIdx.x));
  const auto row_at = [&](u32 turn) { return rows[turn * ROWS_AT_ONCE]; };
  const auto slot_at = [&](u32 turn) { return tile + turn * slot_of(THREADS); };
  if (p.rows_are_chunks) {
    const char* first = opaque(src + at);
#pragma unroll
    for (u32 turn = 0; turn < ROUNDS * LOADS; ++turn) {
      if (const int row = row_at(turn); row != ABSENT) stage(slot_at(turn), first + opaque(row));
    }
    return;
  }
#pragma unroll 1
  for (int first = 0; first < ROUNDS * LOADS; first += LOADS) {
    Window windows[LOADS] = {};
    bool wanted[LOADS];
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
      const int row = row_at(first + k);
      if ((wanted[k] = row != ABSENT)) windows[k] = fetch(src, row + at, part, p.extent);
    }
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
      if (wanted[k]) *slot_at(first + k) = windows[k].extract();
    }
  }
}

struct Chunk {
  Vector value;
  int at;  // bytes into the column
};

// The one that starts at row `y` of the tile, skew aside.
INLINE Chunk chunk_of(const char* column, Vector* tile, u32 x, u32 y, int y0) {
  const int skew = phase_of<SKEW>(column) / WIDTH;
  Element cells[PER_CHUNK];
  read_down(cells, tile, x, HALO + y - skew);
  return {join(cells, 0), (y0 + int(y) - skew) * WIDTH};
}

INLINE void store_whole_chunks(char* dst, const int* columns, Vector* tile, int y0, int length) {
#pragma unroll
  for (int k = 0; k < STRIPS * STRIP; ++k) {
    const u32 x = strip_x(k / STRIP) + k % STRIP;
    const int start = opaque(columns[x]);
    if (start == ABSENT) continue;
    const Chunk chunk = chunk_of(dst + start, tile, x, strip_y(), y0);
    if (0 <= chunk.at && chunk.at <= length - CHUNK)
      store(dst + opaque(start + chunk.at), chunk.value);
  }
}

// The two ends of each column come after the whole chunks, so that few warps take their slow path.
INLINE void store_ends(char* dst, const int* columns, Vector* tile, int y0, int size) {
#pragma unroll 1
  for (u32 end = threadIdx.x; end < 2 * TILE_X; end += THREADS) {
    const u32 x = end % TILE_X;
    if (columns[x] == ABSENT) continue;
    char* column = dst + columns[x];
    const int skew = phase_of<SKEW>(column) / WIDTH;
    const int head = skew & -PER_CHUNK, tail = (skew + size - 1) & -PER_CHUNK;
    const u32 y = (end < TILE_X ? head : tail) - y0;
    Part part = part_within((y0 + int(y) - skew) * WIDTH, size * WIDTH);
    if (y >= TILE_Y || part.is_whole() || (end >= TILE_X && tail == head)) continue;
    const Chunk chunk = chunk_of(column, tile, x, y, y0);
    store_pieces<WIDTH>(column + chunk.at, chunk.value, part);
  }
}

INLINE void copy_block(char* dst, const char* src, const Params& p, u32 block) {
  __shared__ Vector tile[HEIGHT / PER_CHUNK * BAND];
  __shared__ Starts starts;
  const int x0 = p.x.tile_of(block) * TILE_X, y0 = p.y.tile_of(block) * TILE_Y;
  list_starts(starts, p.blocks.locate(block), x0, y0, p);
  __syncthreads();
  load_rows(tile, src, starts.rows, p.x.size - x0, p);
  finish_staging();
  store_whole_chunks(dst, keep_in_register(starts.columns), keep_in_register(tile), y0,
                     p.y.size * WIDTH);
  if (y0 == 0 || y0 + TILE_Y > p.y.size) store_ends(dst, starts.columns, tile, y0, p.y.size);
}

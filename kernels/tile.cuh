// Tile: a transpose through shared memory, of elements WIDTH bytes wide. X is a group of axes that
// is contiguous in the source, Y one that is contiguous in the destination. A block reads TILE_Y
// rows of TILE_X elements, and writes their columns. This is what its two forms have in common.

using Element = Unsigned<WIDTH>;

constexpr int PER_CHUNK = CHUNK / WIDTH;
constexpr u32 CHUNKS_X = TILE_X / PER_CHUNK;
constexpr u32 CHUNKS_Y = TILE_Y / PER_CHUNK;

// A strip is the columns that share a bank of shared memory. A warp reads 8 chunks down each of
// 4 strips, and one chunk of padding after each band of PER_CHUNK rows gives every lane its own
// bank.
constexpr int STRIP = WIDTH < 4 ? 4 / WIDTH : 1;
constexpr int STRIPS = TILE_X / STRIP * CHUNKS_Y / THREADS;
constexpr u32 BAND = PER_CHUNK * CHUNKS_X + 1;

static_assert(CHUNKS_Y % 8 == 0 && 64 % CHUNKS_Y == 0 && TILE_X % (4 * STRIP) == 0,
              "warps must fit the tile");
static_assert(STRIPS * STRIP * THREADS == TILE_X * CHUNKS_Y, "threads must share the tile evenly");

struct Group {
  int size;
  Divisor blocks_per_tile, tiles;
  Nest<4> axes;

  INLINE u32 tile_of(u32 block) const {
    u32 rest = blocks_per_tile.quotient(block);
    return tiles.take_digit(rest);
  }
};

struct Params {
  Group x, y;
  Nest<MAX_AXES> blocks;  // to the first element of X and Y
#if SKEW
  Extent extent;
  u32 spare_rows;  // of the halo, which no column is moved back far enough to need
  u32 rows_are_chunks;
#endif
};

INLINE u32 slot_of(u32 index) { return index + index / (BAND - 1); }

// Where this thread's `k`th strip starts in the tile.
INLINE u32 strip_x(u32 k) {
  const u32 first = threadIdx.x / (4 * CHUNKS_Y) * 4 + threadIdx.x / 8 % 4;
  return (first + k * (THREADS / CHUNKS_Y)) * STRIP;
}

INLINE u32 strip_y() {
  return (threadIdx.x / 32 % (CHUNKS_Y / 8) * 8 + threadIdx.x % 8) * PER_CHUNK;
}

// Joins element `column` of each of PER_CHUNK cells into a vector.
template <typename Cell>
INLINE Vector join(const Cell* cells, int column) {
  if constexpr (WIDTH == 16) {
    return cells[0];
  } else if constexpr (WIDTH == 8) {
    return {u32(cells[0]), u32(cells[0] >> 32), u32(cells[1]), u32(cells[1] >> 32)};
  } else {
    u32 words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Cell* c = cells + i * STRIP;
      if constexpr (WIDTH == 4) {
        words[i] = c[0];
      } else if constexpr (WIDTH == 2) {
        words[i] = __byte_perm(c[0], c[1], column ? 0x7632 : 0x5410);
      } else {
        const u32 pairs = column & 2 ? 0x7362 : 0x5140;
        words[i] = __byte_perm(__byte_perm(c[0], c[1], pairs), __byte_perm(c[2], c[3], pairs),
                               column & 1 ? 0x7632 : 0x5410);
      }
    }
    return {words[0], words[1], words[2], words[3]};
  }
}

// Reads PER_CHUNK cells downwards from row `y` of the tile, `x` elements in.
template <typename Cell>
INLINE void read_down(Cell* cells, Vector* tile, u32 x, u32 y) {
  char* top =
      keep_in_register(reinterpret_cast<char*>(tile + y * CHUNKS_X + y / PER_CHUNK) + x * WIDTH);
  char* padded_top = keep_in_register(top + CHUNK);
  const u32 in_next_band = ~0u << (PER_CHUNK - y % PER_CHUNK);
#pragma unroll
  for (u32 i = 0; i < PER_CHUNK; ++i) {
    const char* start = in_next_band & 1 << i ? padded_top : top;
    cells[i] = *reinterpret_cast<const Cell*>(start + i * TILE_X * WIDTH);
  }
}

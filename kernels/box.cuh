// Box: any rearrangement of a small sub-tensor, for layouts whose contiguous runs are short. A
// block stages the source's runs in shared memory, moves the elements one by one into an image of
// the destination's runs, and stores those as chunks. It may do the last two in slices, which
// leaves more room for the source. With SCATTER, for destinations with gaps, it moves the elements
// straight to the destination.
//
// Both images keep the phase that each byte has in global memory, so chunks move unshifted and
// an element's place is still a sum over its coordinates.

constexpr int SHARED_BYTES = 44 << 10;
constexpr u32 MAX_BYTES_PER_THREAD = 160;

// Of a run. The alignment makes it one access.
struct alignas(8) Start : Offsets {};

// How one side lies in shared memory. In its offsets, those of the image replace the other side's.
struct Side {
  int image;  // of the box's first element, phase aside
  int table;  // of each run's start, which spares a chunk the divisions
  u32 runs;
  Nest<8> starts;
};

struct Runs {
  int length;  // bytes in a run
  u32 count;   // of the source, in the box; of the destination, in a layer
  u32 pitch;   // bytes in the most chunks that one run moves
  u32 magic;   // 2^32 / pitch, rounded up: exact for offsets as small as a box's
};

// The tensor may end inside the last box along each of two axes, so there are four kinds of box.
// Only their runs differ: the elements beyond the end are moved too, and never stored.
struct alignas(8) Kind {
  Offsets back;  // a scatter would store them, so its last boxes overlap their neighbours instead
  Runs loads, stores;
  int lowest;  // from the first element of a source run to its lowest byte
  u32 layers;  // places along the axis that is sliced
  u32 ends;    // for each run: 2 if any starts or ends inside a chunk, or else 0
};

struct Params {
  Extent extent;
  Extent inland;  // where a box may start if all its chunks are to lie within `extent`
  Kind kinds[4];
  Axis cuts[2];
  Nest<MAX_AXES> grid;
  Side src, dst;
  u32 width;
  u32 slice_layers, last_slice;
  Offsets layer;  // in the destination, and in the source's image
  // An element lies at its thread's offsets plus its step's. Threads below `threads` take the
  // common steps, and the first `busiest` in each period the extra ones after them.
  u32 threads;
  Divisor period;
  u32 busiest, common_steps, extra_steps;
  Offsets twin;  // to a thread's second place, if it has one: only where the elements are bytes
  Nest<8> places;
  Offsets steps[MAX_BYTES_PER_THREAD];
};

// One thread works this out for its block.
struct alignas(CHUNK) Whereabouts {
  Offsets origin;
  u32 kind;
};

INLINE Whereabouts locate_box(const Params& p, u32 block) {
  const u32 first = p.cuts[0].size.take_digit(block), second = p.cuts[1].size.take_digit(block);
  const u32 kind = (first + 1 == p.cuts[0].size.value) + 2 * (second + 1 == p.cuts[1].size.value);
  Offsets origin = p.grid.locate(block);
  origin.advance(first, p.cuts[0].strides);
  origin.advance(second, p.cuts[1].strides);
  if (SCATTER) origin.advance(1, p.kinds[kind].back);
  return {origin, kind};
}

INLINE const Start* list_runs(char* shared, const Side& side) {
  Start* table = reinterpret_cast<Start*>(shared + side.table);
#pragma unroll 1
  for (u32 run = threadIdx.x; run < side.runs; run += THREADS) {
    u32 index[] = {run};
    Offsets start[1];
    side.starts.locate(index, start);
    table[run] = {start[0]};
  }
  return table;
}

// Calls `visit(start, offset)` for this thread's share of the chunks in the first `count` runs.
template <typename Visit>
INLINE void for_each_chunk(const Start* table, u32 count, const Runs& runs, Visit visit) {
#pragma unroll 1
  for (u32 at = threadIdx.x * CHUNK; at < count * runs.pitch; at += THREADS * CHUNK) {
    const u32 run = __umulhi(at, runs.magic);
    visit(table[run], at - run * runs.pitch);
  }
}

template <bool INLAND>
INLINE void load_runs(char* image, const char* src, int origin, const Start* table, Runs runs,
                      const Extent& extent) {
  const char* first = opaque(src + origin);
  for_each_chunk(table, runs.count, runs, [&](Start start, int offset) {
    const int at = offset - phase_of(first + start.src);
    if (at >= runs.length) return;
    Vector* slot = reinterpret_cast<Vector*>(image + (start.dst + at));
    const char* chunk = first + opaque(start.src + at);
    if (INLAND || extent.holds(origin + start.src + at, CHUNK)) stage(slot, chunk);
    else *slot = load_bytewise(chunk, part_within(at, runs.length));
  });
}

// Where a thread's steps start. With two such places, each step that it reads serves twice.
struct Place {
  char* to;
  const char* from;
};

template <typename Element, int N, int PLACES>
INLINE void move(const Place (&places)[PLACES], const Offsets* steps) {
  Element values[N * PLACES];
#pragma unroll
  for (int k = 0; k < N * PLACES; ++k)
    values[k] = *reinterpret_cast<const Element*>(places[k % PLACES].from + steps[k / PLACES].src);
#pragma unroll
  for (int k = 0; k < N * PLACES; ++k) {
    char* to = places[k % PLACES].to + steps[k / PLACES].dst;
    if (SCATTER) store(to, values[k]);
    else *reinterpret_cast<Element*>(to) = values[k];
  }
}

// Fully unrolled, each step's offsets are operands in constant memory and cost next to nothing.
template <typename Element, int PLACES>
INLINE void take_steps(const Place (&places)[PLACES], const Offsets* steps, u32 count) {
  constexpr u32 GROUP = sizeof(Element) < CHUNK ? 4 : 2;
#pragma unroll
  for (u32 first = 0; first < MAX_BYTES_PER_THREAD / PLACES / sizeof(Element); first += GROUP) {
    if (first + GROUP > count) break;
    move<Element, GROUP>(places, steps + first);
  }
#pragma unroll 1
  for (u32 step = count - count % GROUP; step < count; ++step)
    move<Element, 1>(places, steps + step);
}

INLINE void move_elements(char* to, const char* from, const Params& p, u32 count) {
  const auto place_at = [](char* to, const char* from) {
    return Place{SCATTER ? to : keep_in_register(to), keep_in_register(from)};
  };
  const Place places[] = {place_at(to, from)};
  if (!SCATTER && p.twin.dst) {
    take_steps<u8>({places[0], place_at(to + p.twin.dst, from + p.twin.src)}, p.steps, count);
  } else if (p.width == 1) take_steps<u8>(places, p.steps, count);
  else if (p.width == 2) take_steps<u16>(places, p.steps, count);
  else if (p.width == 4) take_steps<u32>(places, p.steps, count);
  else if (p.width == 8) take_steps<u64>(places, p.steps, count);
  else take_steps<Vector>(places, p.steps, count);
}

// The ends of the runs come after the whole chunks, so that few warps take their slow path.
INLINE void store_runs(char* dst, const char* image, const Start* table, u32 count, Runs runs,
                       u32 ends) {
  const auto chunk_at = [&](int at) { return *reinterpret_cast<const Vector*>(image + at); };
  for_each_chunk(table, count, runs, [&](Start start, int offset) {
    const int at = offset + (-phase_of(dst + start.dst) & CHUNK - 1);
    if (at <= runs.length - CHUNK) store(dst + (start.dst + at), chunk_at(start.src + at));
  });
#pragma unroll 1
  for (u32 end = threadIdx.x; end < count * ends; end += THREADS) {
    const Start start = table[end / 2];
    const int phase = phase_of(dst + start.dst);
    const int at = (end % 2 ? (phase + runs.length - 1) & -CHUNK : 0) - phase;
    Part part = part_within(at, runs.length);
    if (part.is_whole() || (end % 2 && at <= 0)) continue;
    store_pieces<1>(dst + (start.dst + at), chunk_at(start.src + at), part);
  }
}

INLINE void copy_slices(char* dst, int origin, char* shared, const char* src_image, Offsets place,
                        u32 steps, const Start* stores, const Kind& kind, const Params& p) {
#pragma unroll 1
  for (u32 done = 0;;) {
    // The last slice moves back to end with the box, and stores only the layers that are new.
    const u32 first = min(done, p.last_slice), end = min(first + p.slice_layers, kind.layers);
    char* slice = opaque(dst + (origin + int(first) * p.layer.dst));
    char* image = keep_in_register(shared + p.dst.image + phase_of(slice));
    move_elements(image + place.dst, src_image + (place.src + int(first) * p.layer.src), p, steps);
    __syncthreads();
    store_runs(slice, image, keep_in_register(stores + (done - first) * kind.stores.count),
               (end - done) * kind.stores.count, kind.stores, kind.ends);
    if ((done = end) == kind.layers) return;
    __syncthreads();
  }
}

INLINE void copy_block(char* dst, const char* src, const Params& p, u32 block) {
  __shared__ Vector pool[SHARED_BYTES / CHUNK];
  __shared__ Whereabouts whereabouts;
  char* shared = keep_in_register(reinterpret_cast<char*>(pool));
  if (threadIdx.x == THREADS - 1) whereabouts = locate_box(p, block);
  const Start* loads = list_runs(shared, p.src);
  const Start* stores = SCATTER ? nullptr : list_runs(shared, p.dst);
  __syncthreads();
  const auto [origin, kind_index] = whereabouts;
  const Kind& kind = p.kinds[kind_index];

  char* src_image = shared + p.src.image + phase_of(src + origin.src);
  char* first_run = keep_in_register(src_image + kind.lowest);
  if (p.inland.holds(origin.src, 0)) {
    load_runs<true>(first_run, src, origin.src + kind.lowest, loads, kind.loads, p.extent);
  } else {
    load_runs<false>(first_run, src, origin.src + kind.lowest, loads, kind.loads, p.extent);
  }
  const Offsets place = p.places.locate(threadIdx.x);
  u32 periods = threadIdx.x;
  const u32 extra_steps = p.period.take_digit(periods) < p.busiest ? p.extra_steps : 0;
  const u32 steps = opaque(threadIdx.x < p.threads ? p.common_steps + extra_steps : 0);
  finish_staging();
  if (SCATTER) move_elements(dst + origin.dst + place.dst, src_image + place.src, p, steps);
  else copy_slices(dst, origin.dst, shared, src_image, place, steps, stores, kind, p);
}

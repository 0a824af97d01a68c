# What the host planner tells the host kernels, and the primitives that they are built from.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from interop.copying._axes cimport MAX_AXES, Axis
from interop.copying.host.conversion cimport CHUNK

cdef extern from "vector.h" nogil:
    enum: VECTOR  # its bytes
    enum: NO_SHUFFLES, PICK_NOTHING
    ctypedef struct Lane:
        pass
    ctypedef struct Vector:
        pass
    int widest_vector()
    int window_of(int vector)
    Vector load_windows(char** starts, int windows, int64_t offset)
    Vector load_lanes(char** rows, int step, int64_t offset)
    Vector vector_load(const char*)
    void vector_store(char*, Vector)
    void vector_stream(char*, Vector)
    void finish_streaming()
    Vector vector_repeat(uint64_t)
    Vector vector_or(Vector, Vector)
    Vector zip_low(Vector, Vector, int width)
    Vector zip_high(Vector, Vector, int width)
    Vector pick_bytes(Vector, Vector picks)
    void prefetch(const char*)

cdef extern from "atomics.h" nogil:
    int64_t fetch_add(int64_t*, int64_t)
    int64_t load_atomic(int64_t*)
    int64_t exchange(int64_t*, int64_t)

# A kernel with an argument of one of these types is compiled for each width.
ctypedef fused Word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Lane

ctypedef fused Unit:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Lane
    Vector

cdef enum:
    MAX_GROUP = 12  # axes in a group
    MAX_SIDE = 2048  # indices along a side of a tile that has offset tables
    MAX_TILE_BYTES = 65536
    STRIP_BYTES = 4096  # if it goes by way of a buffer
    DIRECT_STRIP_BYTES = 16384
    STREAMED_ROW = 192  # the fewest bytes in which to look for whole cache lines
    MAX_STRIP = 1024  # columns
    STRIP_ROWS = MAX_STRIP + 16
    BUFFER_BYTES = 2 * MAX_TILE_BYTES + 16384
    MAX_LOOPS = MAX_AXES + 2
    MAX_PERIOD = 32  # 16-byte vectors before a pattern repeats
    PERIOD_BYTES = 16 * MAX_PERIOD
    MAX_CELL_ROWS = 256
    MAX_LOADS = 8  # for one vector of a pattern
    MAX_WINDOWS = 2 * MAX_LOADS
    BOX_BYTES = 262144  # of the part of a cast that is rearranged at a time
    NO_LOOKAHEAD = 0  # as the bytes from an address in use to the one to prefetch

cdef enum Kernel:
    BYTES  # y is a long run, cut up for the threads
    LINES  # y is one axis, copied run by run
    FILL  # y is one broadcast axis
    PICK  # y is one axis, and each vector of it is picked out of a few loads
    GATHER  # y is several short axes
    TRANSPOSE  # x is contiguous in the source, y in the destination
    CELLS  # y is the fastest axes of both tensors, and x has a copy of it for each place in a vector

cdef enum CacheUse:  # how far into the memory system a copy goes
    CACHED
    PREFETCHED  # past a core's own cache, where the hardware foresees only long forward runs
    STREAMED  # so far that caching the result is no use

cdef struct Group:  # axes that count as one, fastest first
    int rank
    int64_t size
    int64_t tile
    uint64_t members  # a bit for each of the copy's axes; a size of 63 bits allows no more
    Axis axes[MAX_GROUP]

cdef struct Pattern:  # how PICK builds `vectors` vectors from `steps` steps along y
    int axis  # which of the copy's is y
    int vector  # its bytes
    int64_t steps
    int vectors
    int loads
    int windows  # in a load: 2 if each lane has its own
    int64_t starts[MAX_PERIOD][MAX_LOADS]  # for each window
    char picks[MAX_LOADS][PERIOD_BYTES]

cdef struct Cell:  # what CELLS rearranges: whole rows of the source, and of the destination
    Group group  # in the source's order. Its `dst` strides are those of a buffer.
    int word  # bytes
    int vector  # its bytes
    int64_t src_row  # words
    int64_t dst_row
    int64_t dst_rows[MAX_CELL_ROWS]  # their offsets

cdef struct Findings:  # what choosing a kernel learns about a copy
    Group x  # the sides that TRANSPOSE would have
    Group y
    Pattern pattern  # whole only if PICK is chosen
    Cell cell  # likewise, for CELLS

cdef struct Side:  # of one tile: the offsets of each index, where the kernel needs them
    int64_t first
    int64_t count
    int64_t step  # between the destination's offsets if that is even, or else 0
    int64_t low  # of the source's offsets
    int64_t high
    int64_t dst[MAX_SIDE]
    int64_t src[MAX_SIDE]

cdef struct Prefetcher:  # walks the source rows of the next tile, a cache line at a time
    char* base
    int64_t* rows
    int64_t count
    int64_t nbytes  # of each row
    int64_t row
    int64_t done

cdef struct Strip:  # some columns of a tile that is transposed
    char* src
    int64_t* sources  # the offset of each row
    int64_t height
    int64_t count
    char* out
    int64_t* offsets  # at which each column is written
    int64_t lookahead
    int64_t src_lookahead
    int64_t lines  # to prefetch for each vector's worth of rows

cdef struct Scratch:  # one thread's working memory, which is too much for a small stack
    char buffer[BUFFER_BYTES]
    int64_t buffered[STRIP_ROWS]  # the offset of each row in `buffer`
    Side sides[4]
    # A cast's, each with room to be aligned.
    char gathered[BOX_BYTES + 64]
    char converted[BOX_BYTES + 64]
    char chunks[4 * 8 * CHUNK + 64]

cdef struct Tile:
    Scratch* scratch
    char* dst
    char* src
    Side* x
    Side* y
    Prefetcher ahead
    char* next_dst

cdef struct Job:  # tiles of x by y, y being the destination's fastest axes
    char* dst
    char* src
    char* src_end
    int64_t run
    Kernel kernel
    int vector  # bytes in a vector of the build that must run it
    void (*copy_tile)(Job* job, Tile* tile) noexcept nogil
    CacheUse cache
    bint x_follows_source  # so that a tile is rows of the source
    bint fetches_rows  # those of the next tile
    Group x
    Group y
    int64_t tiles
    int rank
    int x_loop  # which of `loops` counts the tiles along x
    int y_loop
    Axis loops[MAX_LOOPS]
    Pattern* pattern
    Cell* cell

ctypedef void (*CopyTile)(Job* job, Tile* tile) noexcept nogil

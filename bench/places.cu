// What the benchmark needs on a GPU. CuPy's own versions need cuRAND, or are slow to compile.

using Word = unsigned long long;

__device__ Word first_index() { return Word(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ Word grid_size() { return Word(gridDim.x) * blockDim.x; }

// SplitMix64 of each word's index.
extern "C" __global__ void fill(Word* words, Word count, Word seed, Word kept, Word set) {
    for (Word i = first_index(); i < count; i += grid_size()) {
        Word z = seed + (i + 1) * 0x9E3779B97F4A7C15ull;
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
        z = (z ^ z >> 27) * 0x94D049BB133111EBull;
        words[i] = ((z ^ z >> 31) & kept) | set;
    }
}

extern "C" __global__ void compare(const char* a, const char* b, Word count, int* differs) {
    for (Word i = first_index(); i < count; i += grid_size())
        if (a[i] != b[i]) *differs = 1;
}

extern "C" __global__ void hold(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

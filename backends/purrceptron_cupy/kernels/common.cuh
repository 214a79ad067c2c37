// Types and reductions for every kernel. The launch code passes each integer as an Index and each
// float as a double. The sources are ASCII, because CuPy writes them out in the locale's encoding.

using Real = REAL;  // float or double, from the compiler's options
using Index = long long;
using Byte = unsigned char;

constexpr int WARP = 32;

// Loops an index over a range, shared among all threads of the grid.
#define FOR_EACH(index, count)                                                      \
  for (Index index = Index(blockIdx.x) * blockDim.x + threadIdx.x; index < (count); \
       index += Index(gridDim.x) * blockDim.x)

// Four neighbours, which move in one vector load or store.
template <class T>
struct alignas(sizeof(T) == 1 ? 4 : 16) Quad {
  T at[4];
};

// Rows stand one after another, without gaps.
template <class T>
struct Matrix {
  const T* values;
  Index height;
  Index width;

  __device__ bool rows_aligned_to(int bytes) const {
    return ((Index)values | width * Index(sizeof(T))) % bytes == 0;
  }
};

// A step table, which may be a slice of a wider one.
template <class T>
struct Table {
  T* values;
  Index length;
  Index pitch;
  const Index* step;

  __device__ T* row() const { return values + *step % length * pitch; }
};

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const { return a + b; }
};

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

// Combines each run of `lanes` lanes, a power of two, in a fixed order. The whole warp must call it.
template <class T, class Combine>
__device__ T reduce_lanes(T value, Combine combine, int lanes = WARP) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  return value;
}

// Gives every thread the combination of the block's values. Zero must be neutral under `combine`.
template <class T, class Combine>
__device__ T reduce_block(T value, Combine combine) {
  __shared__ T of_warp[WARP];
  const unsigned lane = threadIdx.x % WARP;
  value = reduce_lanes(value, combine);
  if (lane == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = lane < blockDim.x / WARP ? of_warp[lane] : T(0);
  __syncthreads();
  return reduce_lanes(value, combine);
}

__device__ inline Real sigmoid(Real z) { return 1 / (1 + exp(-z)); }

// What becomes of a product's sums: scale, bias, activation or its derivative, and the way to memory.
//
// A product with few tiles splits its depth over blockIdx.z. Each split then writes its sums to
// `partials`, and the kernel `finish` adds them in order, so the bits never depend on timing.

// A block that multiplies, and how many share a multiprocessor. With more, their sums would spill.
enum { THREADS = 4 * WARP, RESIDENT_BLOCKS = sizeof(Real) == 4 ? 3 : 2 };

enum Activation { IDENTITY, RELU, LOGISTIC, TANH };

__device__ inline Real activate(int activation, Real z) {
  if (activation == IDENTITY) return z;
  if (activation == RELU) return z < 0 ? 0 : z;  // NaN passes
  return activation == LOGISTIC ? sigmoid(z) : tanh(z);
}

// The derivative, from what the activation put out.
__device__ inline Real slope(int activation, Real a) {
  if (activation == IDENTITY) return 1;
  if (activation == RELU) return a > 0;
  return activation == LOGISTIC ? a * (1 - a) : 1 - a * a;
}

struct Result {
  Real* out;
  Index rows;
  Index columns;
  double scale;
  const Real* bias;
  Index activation;
  const Real* activated;  // if given, the sums are multiplied by the activation's slope there
  Index accumulate;
  Real* row_sums;  // if given, takes the sum of each row of the left factor: a bias's gradient
  Real* partials;  // for each split, rows * columns sums and then the row sums

  __device__ Index split_size() const { return rows * columns + rows; }

  __device__ Real bias_of(Index column) const { return bias ? bias[column] : 0; }

  // The one value that `finished` needs from memory, apart so that many loads can be in flight.
  __device__ Real companion(Index at) const { return activated ? activated[at] : accumulate ? out[at] : 0; }

  __device__ Real finished(Real sum, Real bias, Real companion) const {
    const Real z = sum * Real(scale) + bias;
    return activated ? z * slope(activation, companion) : activate(activation, z) + companion;
  }

  __device__ void finish_row_sum(Index row, Real sum) const {
    row_sums[row] = accumulate ? row_sums[row] + sum : sum;
  }

  __device__ void write_row_sum(Index row, Real sum) const {
    if (row >= rows) return;
    if (partials) partials[blockIdx.z * split_size() + rows * columns + row] = sum;
    else finish_row_sum(row, sum);
  }

  // Writes a block's sums from shared memory, where a warp can take neighbouring columns.
  template <int HEIGHT, int PADDED_WIDTH>
  __device__ void write_tile(const Real (&tile)[HEIGHT][PADDED_WIDTH], Index top, Index left) const {
    constexpr int WIDTH = PADDED_WIDTH / WARP * WARP, STRIDE = THREADS / WIDTH, BATCH = 8;
    const int column = threadIdx.x % WIDTH, height = min(Index(HEIGHT), rows - top);
    if (left + column >= columns) return;
    const Index corner = top * columns + left + column;
    if (partials) {
      Real* const split = partials + blockIdx.z * split_size() + corner;
      for (int row = threadIdx.x / WIDTH; row < height; row += STRIDE)
        split[row * columns] = tile[row][column];
      return;
    }
    const Real own_bias = bias_of(left + column);
#pragma unroll 1
    for (int first = threadIdx.x / WIDTH; first < height; first += BATCH * STRIDE) {
      Real companions[BATCH];
#pragma unroll
      for (int i = 0, row = first; i < BATCH; i++, row += STRIDE)
        companions[i] = row < height ? companion(corner + row * columns) : 0;
#pragma unroll
      for (int i = 0, row = first; i < BATCH; i++, row += STRIDE)
        if (row < height) out[corner + row * columns] = finished(tile[row][column], own_bias, companions[i]);
    }
  }
};

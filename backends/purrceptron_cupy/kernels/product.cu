// The product of two matrices in floating point, a 64 x 64 tile to a block and 32 x 32 to a warp.
//
// A *line* is a row of the left factor or a column of the right one. Each sum runs over the *depth* of two
// lines. A factor is stored ALONG its lines, as (lines, depth), or across them, as (depth, lines).

#include "common.cuh"
#include "instructions.cuh"
#include "result.cuh"

constexpr int TILE = 64;
constexpr int STAGE = 128 / sizeof(Real);  // the depth that shared memory holds at a time

enum Arithmetic { PLAIN, TF32, TRIPLE_TF32 };

// A stage of one factor in shared memory, laid out as it is stored.
template <bool ALONG>
struct Stage {
  static constexpr int HEIGHT = ALONG ? TILE : STAGE, WIDTH = ALONG ? STAGE : TILE;

  // The padding spreads the 8 lines by 4 depths that a warp reads at once over all 32 banks.
  alignas(16) Real values[HEIGHT][WIDTH + (ALONG ? 4 : 8)];

  __device__ Real operator()(int line, int depth) const {
    return ALONG ? values[line][depth] : values[depth][line];
  }
};

// A thread's share of the next stage, which travels to its registers while the block multiplies this one.
template <class Stored, bool ALONG>
struct Prefetch {
  static constexpr int ACROSS = Stage<ALONG>::WIDTH / 4, STRIDE = THREADS / ACROSS;
  static constexpr int COUNT = Stage<ALONG>::HEIGHT / STRIDE;

  Quad<Stored> quads[COUNT];
  Index column;

  // What lies outside the matrix reads as zero.
  __device__ void load(const Matrix<Stored>& matrix, Index line, Index depth) {
    const Index row = (ALONG ? line : depth) + threadIdx.x / ACROSS;
    column = (ALONG ? depth : line) + threadIdx.x % ACROSS * 4;
    const Stored* source = matrix.values + row * matrix.width + column;
    const int rows = min(matrix.height - row, Index(TILE)), columns = min(matrix.width - column, Index(4));
    if (columns == 4 && rows > (COUNT - 1) * STRIDE && matrix.rows_aligned_to(alignof(Quad<Stored>))) {
#pragma unroll
      for (int i = 0; i < COUNT; i++) quads[i] = *(const Quad<Stored>*)(source + i * STRIDE * matrix.width);
      return;
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++, source += STRIDE * matrix.width)
#pragma unroll
      for (int j = 0; j < 4; j++) quads[i].at[j] = i * STRIDE < rows && j < columns ? source[j] : 0;
  }

  // Subtracts each stored column's offset, if any. Rows past the end meet zeros or are never written out.
  __device__ void store(Stage<ALONG>& stage, const Real* offset, Index width) const {
    Quad<Real> centre = {};
    if (offset)
      for (int j = 0; j < 4; j++) centre.at[j] = column + j < width ? offset[column + j] : 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      Quad<Real> centred;
      for (int j = 0; j < 4; j++) centred.at[j] = quads[i].at[j] - centre.at[j];
      *(Quad<Real>*)&stage.values[threadIdx.x / ACROSS + i * STRIDE][threadIdx.x % ACROSS * 4] = centred;
    }
  }
};

// A lane's part of its warp's sums. Plain arithmetic keeps them where an mma would.
using Sums = Real[2][4][4];

__device__ inline int warp_top() { return threadIdx.x / WARP % 2 * 32; }
__device__ inline int warp_left() { return threadIdx.x / WARP / 2 * 32; }

// A lane's COUNT registers of an mma's factor. TRIPLE_TF32 splits each value into its leading 11 bits and
// the rest. Of the four partial products it drops only low * low, which is below 2^-20 of the whole.
template <Arithmetic ARITHMETIC, int COUNT>
struct Fragment {
  unsigned high[COUNT], low[COUNT];

  template <bool ALONG>
  __device__ void load(const Stage<ALONG>& stage, int line, int depth) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      constexpr int LINES = COUNT / 2;
      const float value = stage(line + group() + 8 * (i % LINES), depth + member() + 4 * (i / LINES));
      high[i] = ARITHMETIC == TF32 ? round_to_tf32(value) : __float_as_uint(value) & 0xffffe000;
      low[i] = __float_as_uint(value - __uint_as_float(high[i]));
    }
  }
};

template <Arithmetic ARITHMETIC, class Left, class Right>
__device__ void multiply_stage(const Left& left, const Right& right, Sums& sums) {
  if constexpr (ARITHMETIC == PLAIN) {
#pragma unroll 4
    for (int depth = 0; depth < STAGE; depth++)
      FOR_EACH_SUM(m, n, i)
        sums[m][n][i] +=
            left(warp_top() + sum_row(m, i), depth) * right(warp_left() + sum_column(n, i), depth);
  } else {
#pragma unroll
    for (int depth = 0; depth < STAGE; depth += 8) {
      Fragment<ARITHMETIC, 4> a[2];
      for (int m = 0; m < 2; m++) a[m].load(left, warp_top() + 16 * m, depth);
#pragma unroll
      for (int n = 0; n < 4; n++) {
        Fragment<ARITHMETIC, 2> b;
        b.load(right, warp_left() + 8 * n, depth);
#pragma unroll
        for (int m = 0; m < 2; m++) {
          if constexpr (ARITHMETIC == TRIPLE_TF32) {
            mma_tf32(sums[m][n], a[m].low, b.high);
            mma_tf32(sums[m][n], a[m].high, b.low);
          }
          mma_tf32(sums[m][n], a[m].high, b.high);
        }
      }
    }
  }
}

// result = (left - left_offset) * (right - right_offset), over the depths of split blockIdx.z.
template <Arithmetic ARITHMETIC, class Left, bool LEFT_ALONG, class Right, bool RIGHT_ALONG>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    product(Matrix<Left> left, const Real* left_offset, Matrix<Right> right, const Real* right_offset,
            Index split_depth, Result result) {
  __shared__ union {
    struct {
      Stage<LEFT_ALONG> left;
      Stage<RIGHT_ALONG> right;
    } stage;
    Real tile[TILE][TILE + 8];
  } shared;

  const unsigned tiles_across = max(Index(1), (result.columns + TILE - 1) / TILE);
  const Index top = Index(blockIdx.x / tiles_across) * TILE;
  const Index first_column = Index(blockIdx.x % tiles_across) * TILE;
  const Index start = blockIdx.z * split_depth;
  const Index stop = min(start + split_depth, LEFT_ALONG ? left.width : left.height);
  const bool warp_has_work = top + warp_top() < result.rows && first_column + warp_left() < result.columns;
  const bool sums_a_row = !LEFT_ALONG && result.row_sums && first_column == 0 && threadIdx.x < TILE;

  Sums sums = {};
  Real row_sum = 0;
  Prefetch<Left, LEFT_ALONG> next_left;
  Prefetch<Right, RIGHT_ALONG> next_right;
  next_left.load(left, top, start);
  next_right.load(right, first_column, start);
  for (Index depth = start; depth < stop; depth += STAGE) {
    next_left.store(shared.stage.left, left_offset, left.width);
    next_right.store(shared.stage.right, right_offset, right.width);
    __syncthreads();
    if (depth + STAGE < stop) {
      next_left.load(left, top, depth + STAGE);
      next_right.load(right, first_column, depth + STAGE);
    }
    if (warp_has_work) {
      if constexpr (sizeof(Real) == 8 || ARITHMETIC == TF32) {
        multiply_stage<ARITHMETIC>(shared.stage.left, shared.stage.right, sums);
      } else {
        // A long float sum drifts, most of all in a tensor core, which rounds toward zero. So each stage
        // is summed by itself, and added outside.
        Sums of_stage = {};
        multiply_stage<ARITHMETIC>(shared.stage.left, shared.stage.right, of_stage);
        FOR_EACH_SUM(m, n, i) sums[m][n][i] += of_stage[m][n][i];
      }
    }
    if (sums_a_row) {
      Real of_stage = 0;
      for (int k = 0; k < STAGE; k++) of_stage += shared.stage.left(threadIdx.x, k);
      row_sum += of_stage;
    }
    __syncthreads();
  }

  if (sums_a_row) result.write_row_sum(top + threadIdx.x, row_sum);
  FOR_EACH_SUM(m, n, i)
    shared.tile[warp_top() + sum_row(m, i)][warp_left() + sum_column(n, i)] = sums[m][n][i];
  __syncthreads();
  result.write_tile(shared.tile, top, first_column);
}

// The first layer on integer tensor cores: bytes of pixels times limbs, summed exactly.
//
// A block multiplies 128 *lines* of pixels by 32 units, and a warp 32 of the lines. Forward, a line is a
// sample and the limbs are weights. In the GRADIENT, a line is one pixel of every sample and the limbs are
// deltas. A sum may take its terms in any order, so a lane takes 16 neighbouring depths of both factors,
// which is one load, in place of those that the mma's layout names.

#include "common.cuh"
#include "instructions.cuh"
#include "limbs.cuh"
#include "result.cuh"

constexpr int LINES = 128, UNITS = 32;
constexpr int STAGE = 64, STAGES = 3;  // the depth of a stage, and how many are in shared memory

using Words = Quad<unsigned>;

// A part of a matrix of bytes in shared memory.
template <int HEIGHT, int WIDTH>
struct ByteTile {
  // The gradient's lanes read rows that lie 16 apart. A gap after every 16 rows puts those in other banks.
  static constexpr int GAP = 32;
  alignas(16) Byte bytes[HEIGHT * WIDTH + HEIGHT / 16 * GAP];

  __device__ Byte* at(int row, int column) { return bytes + row * WIDTH + row / 16 * GAP + column; }

  // What lies outside the matrix reads as zero.
  __device__ void start_loading(const Matrix<Byte>& matrix, Index top, Index left, bool aligned) {
    constexpr int ACROSS = WIDTH / 16, STRIDE = THREADS / ACROSS;
    const int first = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * 16;
    const int rows = min(matrix.height - top, Index(HEIGHT));
    const int columns = min(matrix.width - left, Index(WIDTH)) - column;
    const Byte* source = matrix.values + (top + first) * matrix.width + left + column;
    if (aligned) {
#pragma unroll
      for (int i = 0, row = first; i < HEIGHT / STRIDE; i++, row += STRIDE, source += STRIDE * matrix.width) {
        const bool inside = row < rows && columns > 0;
        start_copy(at(row, column), inside ? source : matrix.values, inside ? 16 : 0);
      }
      return;
    }
#pragma unroll 1
    for (int row = first; row < HEIGHT; row += STRIDE, source += STRIDE * matrix.width) {
      Words words = {};
#pragma unroll
      for (int i = 0; i < 16; i++)
        if (row < rows && i < columns) words.at[i / 4] |= unsigned(source[i]) << i % 4 * 8;
      *(Words*)at(row, column) = words;
    }
  }
};

template <bool GRADIENT, int LIMBS>
struct PixelStage {
  ByteTile<GRADIENT ? STAGE : LINES, GRADIENT ? LINES : STAGE> pixels;
  ByteTile<UNITS, STAGE> digits[LIMBS];

  static __device__ int group() { return threadIdx.x % WARP / 4; }
  static __device__ int member() { return threadIdx.x % 4; }
  // The four lines that a lane serves. In the gradient they are the four pixels of one word.
  static __device__ int line(int i) {
    return threadIdx.x / WARP * 32 + (GRADIENT ? 4 * group() + i : 8 * i + group());
  }

  __device__ void read_lines(Words (&lines)[4]) {
    if constexpr (GRADIENT) {
      // A word holds four pixels of one sample, and the mma wants four samples of one pixel: transpose.
#pragma unroll
      for (int word = 0; word < 4; word++) {
        unsigned samples[4];
        for (int i = 0; i < 4; i++) samples[i] = *(unsigned*)pixels.at(16 * member() + 4 * word + i, line(0));
        for (int half = 0; half < 2; half++) {
          const unsigned interleave = half ? 0x7362 : 0x5140;
          const unsigned early = __byte_perm(samples[0], samples[1], interleave);
          const unsigned late = __byte_perm(samples[2], samples[3], interleave);
          lines[2 * half].at[word] = __byte_perm(early, late, 0x5410);
          lines[2 * half + 1].at[word] = __byte_perm(early, late, 0x7632);
        }
      }
    } else {
      for (int i = 0; i < 4; i++) lines[i] = *(Words*)pixels.at(line(i), 16 * member());
    }
  }

  // sums[limb][m][n] belongs to lines 2m and 2m + 1, and to units 8n + 2 * member and the next.
  __device__ void multiply(int (&sums)[LIMBS][2][4][4]) {
    Words lines[4];
    read_lines(lines);
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++)
#pragma unroll
      for (int n = 0; n < 4; n++) {
        const Words unit = *(Words*)digits[limb].at(8 * n + group(), 16 * member());
#pragma unroll
        for (int word = 0; word < 4; word += 2)
#pragma unroll
          for (int m = 0; m < 2; m++) {
            const unsigned *upper = lines[2 * m].at + word, *lower = lines[2 * m + 1].at + word;
            mma_bytes(sums[limb][m][n], {upper[0], lower[0], upper[1], lower[1]},
                      {unit.at[word], unit.at[word + 1]});
          }
      }
  }
};

// result = (pixels - offset) * limbs, over the depths of split blockIdx.z, which lie in one segment.
// It is (samples, units) forward and (units, pixels) in the gradient. An int holds 65,536 terms.
template <bool GRADIENT, int LIMBS>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    pixel_product(Matrix<Byte> pixels, const float* offset, Limbs limbs, Index split_depth, Result result) {
  using Stage = PixelStage<GRADIENT, LIMBS>;
  __shared__ union {
    Stage stages[STAGES];
    float tile[GRADIENT ? UNITS : LINES][(GRADIENT ? LINES : UNITS) + 1];
  } shared;
  __shared__ double scales[UNITS], totals[UNITS];

  const unsigned unit_tiles = (limbs.units + UNITS - 1) / UNITS;
  const Index first_line = Index(blockIdx.x / unit_tiles) * LINES, first_unit = blockIdx.x % unit_tiles * UNITS;
  const Index start = blockIdx.z * split_depth;
  const int depth = min(split_depth, limbs.depth - start);

  const auto start_loading = [&](int stage) {
    if (stage * STAGE < depth) {
      Stage& target = shared.stages[stage % STAGES];
      const Index k = start + stage * STAGE;
      target.pixels.start_loading(pixels, GRADIENT ? k : first_line, GRADIENT ? first_line : k,
                                  pixels.rows_aligned_to(16));
      for (int limb = 0; limb < LIMBS; limb++)
        target.digits[limb].start_loading(limbs.plane(limb), first_unit, k, true);
    }
    close_copy_group();
  };
  for (int stage = 0; stage < STAGES - 1; stage++) start_loading(stage);

  if (threadIdx.x < UNITS) {
    const Index unit = min(first_unit + threadIdx.x, limbs.units - 1);
    const double scale = limbs.scales[start / limbs.segment * limbs.units + unit];
    double total = 0;
#pragma unroll 8
    for (int group = 0; group < depth / GROUP; group++)
      total += limbs.totals[(start / GROUP + group) * limbs.units + unit];
    scales[threadIdx.x] = scale;
    totals[threadIdx.x] = total;
    if (result.row_sums && first_line == 0) result.write_row_sum(first_unit + threadIdx.x, scale * total);
  }

  int sums[LIMBS][2][4][4] = {};
  for (int stage = 0; stage * STAGE < depth; stage++) {
    // After this barrier the stage has arrived, and everyone has left the one that is loaded next.
    await_copy_groups<STAGES - 2>();
    __syncthreads();
    start_loading(stage + STAGES - 1);
    shared.stages[stage % STAGES].multiply(sums);
  }
  __syncthreads();

  // Centring cancels most of a sum on a bright image, so it is done in double, with the rounded values.
  // Forward, the totals hold the offsets already. In the gradient, a line has one offset.
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const int line = Stage::line(i);
    const double centre = !offset ? 0 : !GRADIENT ? 1 : offset[min(first_line + line, pixels.width - 1)];
#pragma unroll
    for (int j = 0; j < 8; j++) {
      const int unit = j / 2 * 8 + 2 * Stage::member() + j % 2;
      Index sum = 0;
      for (int limb = LIMBS - 1; limb >= 0; limb--) sum = 256 * sum + sums[limb][i / 2][j / 2][i % 2 * 2 + j % 2];
      shared.tile[GRADIENT ? unit : line][GRADIENT ? line : unit] = scales[unit] * (sum - centre * totals[unit]);
    }
  }
  __syncthreads();
  result.write_tile(shared.tile, GRADIENT ? first_unit : first_line, GRADIENT ? first_line : first_unit);
}

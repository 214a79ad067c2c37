// The first layer on integer tensor cores: limbs times bytes of pixels, summed exactly.
//
// A block multiplies 32 units by 128 *lines* of pixels, and a warp takes 32 of the lines. Forward, a line is
// a sample and the limbs are weights. In the GRADIENT, a line is one pixel of every sample and the limbs
// are deltas.

#include "common.cuh"
#include "instructions.cuh"
#include "limbs.cuh"
#include "result.cuh"

constexpr int LINES = 128;
constexpr int STAGES = 3;  // in shared memory at once: one to multiply, and two on their way

// A stage of pixels in shared memory, laid out as they are stored.
template <bool GRADIENT>
struct PixelTile {
  static constexpr int HEIGHT = GRADIENT ? STAGE : LINES, WIDTH = GRADIENT ? LINES : STAGE;
  // The gradient's lanes read rows that lie 16 apart. A gap after every 16 rows puts those in other banks.
  static constexpr int GAP = GRADIENT ? 32 : 0;

  alignas(16) Byte bytes[HEIGHT * WIDTH + HEIGHT / 16 * GAP];

  __device__ Byte* at(unsigned row, unsigned column) { return bytes + row * WIDTH + row / 16 * GAP + column; }

  // The line in a column of the warp's nth mma. In the gradient, a column's four lines fill one word.
  static __device__ int line(int n, int column) {
    return threadIdx.x / WARP * 32 + (GRADIENT ? 4 * column + n : 8 * n + column);
  }

  // Past the matrix, its edge repeats. That is harmless: such a line is never written out, and at such a
  // depth the digits are zero.
  __device__ void start_loading(const Matrix<Byte>& pixels, int first_line, int depth) {
    constexpr int ACROSS = WIDTH / 16, STRIDE = THREADS / ACROSS;
    const int first = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * 16;
    const int top = GRADIENT ? depth : first_line, left = (GRADIENT ? first_line : depth) + column;
    const int height = pixels.height, width = pixels.width;
    const auto stored = [&](int row) { return pixels.values + Index(min(top + row, height - 1)) * width; };
    if (pixels.rows_aligned_to(16)) {
#pragma unroll
      for (int i = 0, row = first; i < HEIGHT / STRIDE; i++, row += STRIDE)
        start_copy(at(row, column), stored(row) + min(left, width - 16));
      return;
    }
#pragma unroll 1
    for (int row = first; row < HEIGHT; row += STRIDE) {
      const Byte* const source = stored(row);
      Words words = {};
#pragma unroll
      for (int i = 0; i < 16; i++) words.at[i / 4] |= unsigned(source[min(left + i, width - 1)]) << i % 4 * 8;
      *(Words*)at(row, column) = words;
    }
  }

  // A lane's 16 depths of its four lines.
  __device__ void read(Words (&lines)[4]) {
    if constexpr (GRADIENT) {
      // A word holds four pixels of one sample, and the mma wants four samples of one pixel: transpose.
      const Byte* const first = at(16 * member(), line(0, group()));
#pragma unroll
      for (int word = 0; word < 4; word++) {
        unsigned samples[4];
        for (int i = 0; i < 4; i++) samples[i] = *(const unsigned*)(first + (4 * word + i) * WIDTH);
        for (int half = 0; half < 2; half++) {
          const unsigned interleave = half ? 0x7362 : 0x5140;
          const unsigned early = __byte_perm(samples[0], samples[1], interleave);
          const unsigned late = __byte_perm(samples[2], samples[3], interleave);
          lines[2 * half].at[word] = __byte_perm(early, late, 0x5410);
          lines[2 * half + 1].at[word] = __byte_perm(early, late, 0x7632);
        }
      }
    } else {
      for (int n = 0; n < 4; n++) lines[n] = *(Words*)at(line(n, group()), 16 * member());
    }
  }
};

template <bool GRADIENT, int LIMBS>
struct PixelStage {
  PixelTile<GRADIENT> pixels;
  DigitTile<LIMBS> digits;

  __device__ void start_loading_digits(const DigitTile<LIMBS>* source) {
#pragma unroll
    for (int i = 0; i < sizeof digits / sizeof(Words); i += THREADS)
      start_copy((Words*)&digits + threadIdx.x + i, (const Words*)source + threadIdx.x + i);
  }

  __device__ void multiply(int (&sums)[LIMBS][2][4][4]) {
    Words lines[4];
    pixels.read(lines);
#pragma unroll
    for (int step = 0; step < 2; step++)
#pragma unroll
      for (int limb = 0; limb < LIMBS; limb++)
#pragma unroll
        for (int m = 0; m < 2; m++) {
          const Words units = digits.fragments[limb][m][step][threadIdx.x % WARP];
#pragma unroll
          for (int n = 0; n < 4; n++)
            mma_bytes(sums[limb][m][n], units.at, {lines[n].at[2 * step], lines[n].at[2 * step + 1]});
        }
  }
};

// result = limbs * (pixels - offset), over the depths of split blockIdx.z, which lie in one segment.
// It is (samples, units) forward and (units, pixels) in the gradient. An int holds 65,536 terms.
template <bool GRADIENT, int LIMBS>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    pixel_product(Matrix<Byte> pixels, const float* offset, Limbs limbs, Index split_depth, Result result) {
  __shared__ union {
    PixelStage<GRADIENT, LIMBS> stages[STAGES];
    float tile[GRADIENT ? UNITS : LINES][(GRADIENT ? LINES : UNITS) + 1];
  } shared;
  __shared__ double scales[UNITS], totals[UNITS];

  const unsigned unit_tiles = (limbs.units + UNITS - 1) / UNITS;
  const int first_line = blockIdx.x / unit_tiles * LINES, first_unit = blockIdx.x % unit_tiles * UNITS;
  const int start = blockIdx.z * split_depth, depth = min(split_depth, limbs.depth - start);
  const DigitTile<LIMBS>* const digits = limbs.tile<LIMBS>(first_unit, start);

  const auto start_loading = [&](int stage) {
    if (stage * STAGE < depth) {
      shared.stages[stage % STAGES].pixels.start_loading(pixels, first_line, start + stage * STAGE);
      shared.stages[stage % STAGES].start_loading_digits(digits + stage);
    }
    close_copy_group();
  };
  for (int stage = 0; stage < STAGES - 1; stage++) start_loading(stage);

  if (threadIdx.x < UNITS) {
    const Index unit = min(Index(first_unit + threadIdx.x), limbs.units - 1);
    const double scale = limbs.scales[start / int(limbs.segment) * limbs.units + unit];
    double total = 0;
#pragma unroll 8
    for (int i = 0; i < depth / GROUP; i++) total += limbs.totals[(start / GROUP + i) * limbs.units + unit];
    scales[threadIdx.x] = scale;
    totals[threadIdx.x] = total;
    if (result.row_sums && first_line == 0) result.write_row_sum(first_unit + threadIdx.x, scale * total);
  }

  int sums[LIMBS][2][4][4] = {};
  int stage = 0;
  do {  // were the loop allowed to run no stage, the compiler would widen all sums at once, and spill
    // After this barrier the stage has arrived, and everyone has left the one that is loaded next.
    await_copy_groups<STAGES - 2>();
    __syncthreads();
    start_loading(stage + STAGES - 1);
    shared.stages[stage % STAGES].multiply(sums);
  } while (++stage * STAGE < depth);
  __syncthreads();

  // Centring cancels most of a sum on a bright image, so it is done in double, with the rounded values.
  // Forward, the totals hold the offsets already. In the gradient, a line has one offset.
  FOR_EACH_SUM(m, n, i) {
    const int unit = sum_row(m, i), line = PixelTile<GRADIENT>::line(n, sum_column(0, i));
    const float centre = !offset ? 0 : !GRADIENT ? 1 : offset[min(first_line + line, int(pixels.width) - 1)];
    Index sum = 0;
    for (int limb = LIMBS - 1; limb >= 0; limb--) sum = 256 * sum + sums[limb][m][n][i];
    const float value = scales[unit] * (sum - centre * totals[unit]);
    shared.tile[GRADIENT ? unit : line][GRADIENT ? line : unit] = value;
  }
  __syncthreads();
  result.write_tile(shared.tile, GRADIENT ? first_unit : first_line, GRADIENT ? first_line : first_unit);
}

/* Arithmetic on vectors of floats: a matrix product, and polynomials for the few functions needed.
 *
 * The types are GCC's and Clang's vector extensions, so one text serves any processor. Every fused
 * multiply-add is written out, and the build forbids others. A number is then rounded in the same
 * way wherever it falls in a block, which is why a row's result does not depend on its batch.
 */
#include <stdint.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define FMA(a, b, c) _mm512_fmadd_ps(a, b, c)
#define MIN(a, b) _mm512_min_ps(a, b)
#define SQRT(a) _mm512_sqrt_ps(a)
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define LANES 8
#define FMA(a, b, c) _mm256_fmadd_ps(a, b, c)
#define MIN(a, b) _mm256_min_ps(a, b)
#define SQRT(a) _mm256_sqrt_ps(a)
#elif defined(__x86_64__)
#include <xmmintrin.h>
#define LANES 4
#define FMA(a, b, c) ((a) * (b) + (c))
#define MIN(a, b) _mm_min_ps(a, b)
#define SQRT(a) _mm_sqrt_ps(a)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#define FMA(a, b, c) vfmaq_f32(c, a, b)
#define MIN(a, b) vminq_f32(a, b)
#define SQRT(a) vsqrtq_f32(a)
#else
#error "The kernel is written for x86-64 and ARM64."
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

typedef int64_t count;
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

#define AT(pointer) (*(vec *)(pointer))
#define EACH_VECTOR(i, n) for (count i = 0; i < (n); i += LANES)
#define EACH(i, n) for (count i = 0; i < (n); i++)

INLINE vec all(float x) { return x - (vec){0}; }
INLINE vec mul_add(vec a, vec b, vec c) { return FMA(a, b, c); }
INLINE vec where(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE vec magnitude(vec x) { return (vec)((mask)x & 0x7fffffff); }

INLINE vec polynomial(vec x, const float *coefficients, int terms) {
  vec sum = all(coefficients[0]);
  UNROLLED for (int i = 1; i < terms; i++) sum = mul_add(sum, x, all(coefficients[i]));
  return sum;
}

/* Adding this rounds a float to a whole number, and leaves that number in the lowest bits. */
#define ROUNDER 12582912.0f
#define TURNS_PER_RADIAN 0.159154943f

/* The polynomials interpolate at Chebyshev's points, with relative errors of at most 1e-7. */

/* cos(2 pi turns), as the sine of an angle within a quarter turn of zero. */
INLINE vec cosine(vec turns) {
  static const float c[] = {39.7598271f, -76.5811726f, 81.6024764f, -41.3416806f, 6.28318528f};
  vec x = 0.25f - magnitude(turns - ((turns + ROUNDER) - ROUNDER));
  return x * polynomial(x * x, c, 5);
}

/* exp(-x), with x held within 60 of zero, so that it neither overflows nor vanishes. */
INLINE vec exp_minus(vec x) {
  static const float c[] = {0.00133908634f, 0.00967603192f, 0.0555035711f,
                            0.240221075f,   0.693147188f,   1.00000008f};
  vec power = (vec)MIN(all(86), (vec)MIN(all(86), x * 1.44269504f) * -1.0f);
  vec whole = power + ROUNDER;
  return (vec)((bits)polynomial(power - (whole - ROUNDER), c, 6) + ((bits)whole << 23));
}

INLINE vec sigmoid(vec x) { return 1.0f / (1.0f + exp_minus(x)); }

/* log(1 + exp(x)), and through `slope` its derivative. */
INLINE vec softplus(vec x, vec *slope) {
  static const float c[] = {0.00512610212f, -0.0290740646f, 0.0775160866f,
                            -0.136022476f,  0.190768807f,   -0.24835399f,
                            0.333181217f,   -0.49999445f,   0.999999966f};
  vec small = exp_minus(magnitude(x));
  *slope = where(x < 0, small, all(1)) / (1.0f + small);
  return mul_add(small, polynomial(small, c, 9), where(x < 0, all(0), x));
}

/* A matrix with any strides, so that its transpose needs no copy. */
typedef struct {
  const float *at;
  count row, column;
} Strided;

INLINE Strided rows_of(const float *at, count stride) { return (Strided){at, stride, 1}; }
INLINE Strided columns_of(const float *at, count stride) { return (Strided){at, 1, stride}; }

/* One block of a product, whose sums stay in registers. */
INLINE void block(int rows, int vectors, float *c, Strided a, const float *b, count inner, count n,
                  int add) {
  vec sums[8][3];
  UNROLLED EACH(i, rows) UNROLLED EACH(j, vectors)
    sums[i][j] = add ? AT(c + i * n + j * LANES) : all(0);
  EACH(k, inner) {
    UNROLLED EACH(i, rows) {
      vec factor = all(a.at[i * a.row + k * a.column]);
      UNROLLED EACH(j, vectors) sums[i][j] = mul_add(factor, AT(b + k * n + j * LANES), sums[i][j]);
    }
  }
  UNROLLED EACH(i, rows) UNROLLED EACH(j, vectors) AT(c + i * n + j * LANES) = sums[i][j];
}

INLINE void stripe(int rows, int vectors, float *c, Strided a, const float *b, count m, count inner,
                   count n, int add) {
#define BLOCKS_OF(size) \
  for (; m >= size; m -= size, c += size * n, a.at += size * a.row) \
    block(size, vectors, c, a, b, inner, n, add)
  BLOCKS_OF(rows);
  BLOCKS_OF(4);
  BLOCKS_OF(2);
  BLOCKS_OF(1);
}

enum { SET, ADD };

/* c (m, n) is set to, or increased by, a (m, inner) times b (inner, n). Vectors fill n exactly.
 * With 16 lanes come twice the registers, so the blocks can be taller. */
static void product(float *c, int add, Strided a, const float *b, count m, count inner, count n) {
  for (count j = 0, left = n / LANES; left > 0;) {
    int vectors = left == 1 ? 1 : left == 2 || left == 4 ? 2 : 3;
    if (vectors == 1) stripe(8, 1, c + j, a, b + j, m, inner, n, add);
    if (vectors == 2) stripe(LANES == 16 ? 8 : 6, 2, c + j, a, b + j, m, inner, n, add);
    if (vectors == 3) stripe(LANES == 16 ? 8 : 4, 3, c + j, a, b + j, m, inner, n, add);
    j += vectors * LANES, left -= vectors;
  }
}

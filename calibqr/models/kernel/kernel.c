/* The ensemble on a CPU: what torch_step.py and layers.py do, for one member and a few rows at a
 * time, so that everything stays in cache.
 *
 * Activations are (rows, units) and weights are (inputs, units), with the units padded by zeros to
 * a multiple of PAD. The structs are mirrored in structs.py. Nothing here checks an array's size:
 * the Python that fills them does.
 */
#include <stdlib.h>
#include <string.h>

#include "system.h"
#include "vectors.h"

enum { PAD = LANES < 8 ? 8 : LANES, TILE = 48, ROWS_PER_JOB = 4 * TILE, MOST_THREADS = 64 };

typedef struct {
  count members, continuous, fourier, plain, width, depth, knots;
} Sizes;

typedef struct {
  Sizes sizes;
  float *state; /* For each member, the STATES vectors below. */
  const float *stairs, *stairs_back, *sharing, *sharing_back, *taus;
  const float *schedule; /* For each step: the scales of decay and rate, and the average's share. */
  const float *dense, *low, *high, *ends, *weights, *log_odds, *draws, *frequency, *indicator_size;
  const int32_t *codes, *factor, *level, *pools, *order;
  count dense_width, factors, pool_size, batch_size, first_step, steps;
} Training;

enum { WEIGHTS, GRADIENT, MEAN, SQUARE, AVERAGE, RATE, DECAY, STATES };

typedef struct {
  Sizes sizes;
  const float *parameters, *stairs;
  const double *x;         /* (plain, rows) */
  double *mean, *medians;  /* (knots, rows) and (members, rows) */
  count rows;
} Prediction;

typedef struct {
  const double *x, *points, *values; /* n values, and a table of `size` points, at least two. */
  double *out;
  count n, size;
} Interpolation;

typedef struct {
  const float *x; /* (rows, width) */
  const double *thresholds;
  const int32_t *roots, *columns, *children;
  int32_t *leaves; /* (trees, rows) */
  count rows, width, trees;
} Descent;

INLINE count padded(count n) { return (n + PAD - 1) / PAD * PAD; }

/* ---- Memory ---- */

/* Hands out consecutive pieces of a block of floats. */
typedef struct {
  float *start;
  count used;
} Arena;

static float *take(Arena *arena, count floats) {
  arena->used += floats;
  return arena->start ? arena->start + arena->used - floats : NULL;
}

typedef struct {
  float *frequency, *phase, *gate, *first, *hidden, *head, *bias;
} Parameters;

static Parameters take_parameters(Arena *arena, Sizes s) {
  Parameters p;
  p.frequency = take(arena, padded(s.fourier));
  p.phase = take(arena, padded(s.fourier));
  p.gate = take(arena, padded(s.fourier + s.plain));
  p.first = take(arena, (s.fourier + s.plain) * padded(s.width));
  p.hidden = take(arena, (s.depth - 1) * s.width * padded(s.width));
  p.head = take(arena, s.width * padded(s.knots));
  p.bias = take(arena, padded(s.knots));
  return p;
}

static count parameter_count(Sizes s) {
  Arena counter = {0};
  take_parameters(&counter, s);
  return counter.used;
}

static Parameters parameters_at(const float *start, Sizes s) {
  return take_parameters(&(Arena){(float *)start, 0}, s);
}

/* One thread's working space. A name that ends in _back is a transpose, and by_x is a gradient. */
typedef struct {
  float *plain, *repeated, *cosines, *sines, *states, *slopes, *steps, *gains, *quantiles;
  float *by_steps, *by_state, *by_sum, *by_cosines, *by_head;
  float *first, *head, *first_back, *hidden_back, *head_back;
} Space;

static Space take_space(Arena *arena, Sizes s) {
  count fourier = padded(s.fourier), width = padded(s.width), knots = padded(s.knots);
  Space t;
  t.plain = take(arena, TILE * s.plain + PAD);
  t.repeated = take(arena, TILE * fourier + PAD);
  t.cosines = take(arena, TILE * fourier);
  t.sines = take(arena, TILE * fourier);
  t.states = take(arena, s.depth * TILE * width);
  t.slopes = take(arena, s.depth * TILE * width);
  t.steps = take(arena, TILE * knots);
  t.gains = take(arena, TILE * knots);
  t.quantiles = take(arena, TILE * knots);
  t.by_steps = take(arena, TILE * knots);
  t.by_state = take(arena, TILE * width);
  t.by_sum = take(arena, TILE * width);
  t.by_cosines = take(arena, TILE * fourier);
  t.by_head = take(arena, s.width * knots);
  t.first = take(arena, (s.fourier + s.plain) * width);
  t.head = take(arena, s.width * knots);
  t.first_back = take(arena, s.width * fourier);
  t.hidden_back = take(arena, (s.depth - 1) * s.width * width);
  t.head_back = take(arena, s.knots * width);
  return t;
}

static void transpose(float *to, const float *from, count rows, count columns) {
  count to_stride = padded(rows), from_stride = padded(columns);
  EACH(j, columns) EACH(i, rows) to[j * to_stride + i] = from[i * from_stride + j];
}

/* ---- The forward pass ---- */

/* Copy each row's continuous inputs once for each frequency. A vector may spill into the next. */
static void repeat_continuous(Sizes s, const Space *t, count rows) {
  EACH(r, rows) for (count start = 0; start < s.fourier; start += s.continuous) {
    float *to = t->repeated + r * padded(s.fourier) + start;
    EACH_VECTOR(j, s.continuous) AT(to + j) = AT(t->plain + r * s.plain + j);
  }
}

/* From a tile's inputs to its median and the positive steps outward from it. */
INLINE void forward(Sizes s, Parameters w, Space t, count rows, int training) {
  count fourier = padded(s.fourier), width = padded(s.width), knots = padded(s.knots);
  EACH_VECTOR(j, fourier) {
    vec frequency = AT(w.frequency + j) * TURNS_PER_RADIAN;
    vec phase = AT(w.phase + j) * TURNS_PER_RADIAN;
    for (count i = j; i < rows * fourier; i += fourier) {
      vec turns = mul_add(frequency, AT(t.repeated + i), phase);
      AT(t.cosines + i) = cosine(turns);
      if (training) AT(t.sines + i) = cosine(turns - 0.25f);
    }
  }
  product(t.states, SET, rows_of(t.cosines, fourier), w.first, rows, s.fourier, width);
  const float *first_plain = w.first + s.fourier * width;
  product(t.states, ADD, rows_of(t.plain, s.plain), first_plain, rows, s.plain, width);
  float *state = t.states, *slope = t.slopes;
  EACH(layer, s.depth) {
    const float *below = state;
    if (layer) {
      state += TILE * width, slope += TILE * width;
      const float *hidden = w.hidden + (layer - 1) * s.width * width;
      product(state, SET, rows_of(below, width), hidden, rows, s.width, width);
    }
    EACH_VECTOR(i, rows * width) {
      vec sum = AT(state + i), gate = sigmoid(sum), silu = sum * gate;
      AT(state + i) = silu;
      if (layer) AT(state + i) += AT(below + i);
      if (training) AT(slope + i) = mul_add(silu, 1.0f - gate, gate);
    }
  }
  product(t.steps, SET, rows_of(state, width), w.head, rows, s.width, knots);
  EACH_VECTOR(j, s.knots) {
    mask is_median = {0};
    EACH(lane, LANES) is_median[lane] = -(j + lane == s.knots / 2);
    for (count i = j; i < rows * knots; i += knots) {
      vec raw = AT(t.steps + i) + AT(w.bias + j), gain;
      AT(t.steps + i) = where(is_median, raw, softplus(raw, &gain));
      if (training) AT(t.gains + i) = where(is_median, all(1), gain);
    }
  }
}

/* ---- Training ---- */

typedef struct {
  float y[TILE], weight[TILE], log_odds[TILE], ends[TILE][2];
} Targets;

/* Fill a tile with a member's rows, from this position in the order of its batches. */
static void gather(const Training *job, Space t, Targets *to, count member, count from,
                   count rows) {
  Sizes s = job->sizes;
  count which[TILE];
  EACH(r, rows) {
    which[r] = job->pools[member * job->pool_size + job->order[from + r]];
    for (count j = 0; j < job->dense_width; j += 16)
      __builtin_prefetch(job->dense + which[r] * job->dense_width + j);
  }
  EACH(r, rows) {
    float low = job->low[which[r]];
    to->y[r] = low + job->draws[from + r] * (job->high[which[r]] - low);
    to->weight[r] = job->weights ? job->weights[which[r]] : 1;
    to->log_odds[r] = job->log_odds ? job->log_odds[which[r]] : 0;
    EACH(side, 2) to->ends[r][side] = job->ends ? job->ends[2 * which[r] + side] : 0;
  }
  EACH(r, rows) {
    float *x = t.plain + r * s.plain, size = *job->indicator_size;
    memcpy(x, job->dense + which[r] * job->dense_width, job->dense_width * sizeof *x);
    EACH(j, s.plain - job->dense_width) {
      int32_t own = job->codes[which[r] * job->factors + job->factor[j]];
      x[job->dense_width + j] = ((own == job->level[j]) - job->frequency[j]) * (own < 0 ? 0 : size);
    }
  }
  repeat_continuous(s, &t, rows);
}

/* The level at which some quantiles reach a value: 0 below the first, and 1 from the last. */
static float level_of(float value, const float *q, const float *taus, count knots) {
  if (value < q[0]) return 0;
  EACH(j, knots - 1) if (value < q[j + 1])
    return taus[j] + (taus[j + 1] - taus[j]) * (value - q[j]) / (q[j + 1] - q[j]);
  return 1;
}

/* Turn a censored row's quantiles into the chance that each is above it, less its level. */
static void censored_slopes(float *q, const float *taus, count knots, const float *ends,
                            float weight) {
  float start = level_of(ends[0], q, taus, knots);
  float range = level_of(ends[1], q, taus, knots) - start;
  float per_level = 1 / (range > 1e-6f ? range : 1e-6f);
  EACH(j, knots) {
    float above = (taus[j] - start) * per_level;
    q[j] = ((above < 0 ? 0 : above > 1 ? 1 : above) - taus[j]) * weight;
  }
}

/* The gradient of the loss by the head's outputs: logistic with log_odds, and else pinball. */
static void differentiate_loss(const Training *job, Space t, const Targets *targets, count rows) {
  count k = job->sizes.knots, knots = padded(k);
  product(t.quantiles, SET, rows_of(t.steps, knots), job->stairs, rows, k, knots);
  EACH(r, rows) {
    if (targets->ends[r][0] < targets->ends[r][1]) {
      censored_slopes(t.quantiles + r * knots, job->taus, k, targets->ends[r], targets->weight[r]);
      continue;
    }
    EACH_VECTOR(j, knots) {
      vec q = AT(t.quantiles + r * knots + j), y = all(targets->y[r]);
      vec slope = job->log_odds ? sigmoid(q + targets->log_odds[r]) - y
                                : where(q > y, all(1), all(0)) - AT(job->taus + j);
      AT(t.quantiles + r * knots + j) = slope * targets->weight[r];
    }
  }
  product(t.by_steps, SET, rows_of(t.quantiles, knots), job->stairs_back, rows, k, knots);
  EACH_VECTOR(i, rows * knots) AT(t.by_steps + i) *= AT(t.gains + i);
}

/* Add a tile's gradient to g. Those of `first` and the head are by the weights as multiplied. */
static void backward(Sizes s, Parameters g, Space t, count rows) {
  count fourier = padded(s.fourier), width = padded(s.width), knots = padded(s.knots);
  EACH(r, rows) EACH_VECTOR(j, knots) AT(g.bias + j) += AT(t.by_steps + r * knots + j);
  const float *top = t.states + (s.depth - 1) * TILE * width;
  product(t.by_head, ADD, columns_of(top, width), t.by_steps, s.width, rows, knots);
  product(t.by_state, SET, rows_of(t.by_steps, knots), t.head_back, rows, s.knots, width);
  for (count layer = s.depth - 1;; layer--) {
    const float *slope = t.slopes + layer * TILE * width;
    EACH_VECTOR(i, rows * width) AT(t.by_sum + i) = AT(t.by_state + i) * AT(slope + i);
    if (!layer) break;
    const float *below = t.states + (layer - 1) * TILE * width;
    count at = (layer - 1) * s.width * width;
    product(g.hidden + at, ADD, columns_of(below, width), t.by_sum, s.width, rows, width);
    product(t.by_state, ADD, rows_of(t.by_sum, width), t.hidden_back + at, rows, s.width, width);
  }
  product(g.first, ADD, columns_of(t.cosines, fourier), t.by_sum, s.fourier, rows, width);
  float *first_plain = g.first + s.fourier * width;
  product(first_plain, ADD, columns_of(t.plain, s.plain), t.by_sum, s.plain, rows, width);
  product(t.by_cosines, SET, rows_of(t.by_sum, width), t.first_back, rows, s.width, fourier);
  EACH_VECTOR(j, fourier) {
    vec by_phase = all(0), by_frequency = all(0);
    for (count i = j; i < rows * fourier; i += fourier) {
      vec by_angle = AT(t.sines + i) * AT(t.by_cosines + i);
      by_phase += by_angle;
      by_frequency = mul_add(by_angle, AT(t.repeated + i), by_frequency);
    }
    AT(g.phase + j) -= by_phase;
    AT(g.frequency + j) -= by_frequency;
  }
}

/* Return the weights with gates and shared steps multiplied in, and keep their transposes. */
static Parameters multiply_in(const Training *job, Parameters w, Space t) {
  Sizes s = job->sizes;
  count width = padded(s.width), knots = padded(s.knots), matrix = s.width * width;
  EACH(i, s.fourier + s.plain) EACH_VECTOR(j, width)
    AT(t.first + i * width + j) = AT(w.first + i * width + j) * w.gate[i];
  product(t.head, SET, rows_of(w.head, knots), job->sharing, s.width, s.knots, knots);
  transpose(t.first_back, t.first, s.fourier, s.width);
  transpose(t.head_back, t.head, s.width, s.knots);
  EACH(i, s.depth - 1)
    transpose(t.hidden_back + i * matrix, w.hidden + i * matrix, s.width, s.width);
  w.first = t.first, w.head = t.head;
  return w;
}

/* Carry the gradient back through `multiply_in`. */
static void differentiate_multiplying(const Training *job, Parameters w, Parameters g, Space t) {
  Sizes s = job->sizes;
  count width = padded(s.width), knots = padded(s.knots);
  product(g.head, SET, rows_of(t.by_head, knots), job->sharing_back, s.width, s.knots, knots);
  EACH(i, s.fourier + s.plain) {
    /* Summed by eights whatever the lanes, so that AVX2 and AVX-512 train the same network. */
    float *by_first = g.first + i * width, *first = w.first + i * width, sums[8] = {0};
    for (count j = 0; j < width; j += 8) EACH(k, 8) sums[k] += by_first[j + k] * first[j + k];
    EACH(k, 8) g.gate[i] += sums[k];
    EACH_VECTOR(j, width) AT(by_first + j) *= w.gate[i];
  }
}

/* One step of AdamW, with MOMENTUM and SQUARES as in plan.py, and of the running average. */
static void update(float *state, count n, const float *schedule) {
  vec decay = all(-schedule[0]), rate = all(-schedule[1]), share = all(schedule[2]);
#define OF(name) AT(state + name * n + i)
  EACH_VECTOR(i, n) {
    vec gradient = OF(GRADIENT), weight = OF(WEIGHTS);
    vec mean = OF(MEAN) = mul_add(gradient - OF(MEAN), all(0.1f), OF(MEAN));
    vec square = mul_add(gradient, gradient, all(1e-16f));
    square = OF(SQUARE) = mul_add(square - OF(SQUARE), all(0.05f), OF(SQUARE));
    weight = mul_add(weight * OF(DECAY), decay, weight);
    weight = OF(WEIGHTS) = mul_add(mean / (vec)SQRT(square) * OF(RATE), rate, weight);
    OF(AVERAGE) = mul_add(weight - OF(AVERAGE), share, OF(AVERAGE));
  }
}

static void train_member(const void *training, Space t, count member) {
  const Training *job = training;
  Sizes s = job->sizes;
  count n = parameter_count(s), size = job->batch_size;
  float *state = job->state + member * STATES * n;
  Parameters w = parameters_at(state + WEIGHTS * n, s), g = parameters_at(state + GRADIENT * n, s);
  Targets targets;
  for (count step = job->first_step; step < job->first_step + job->steps; step++) {
    Parameters multiplied = multiply_in(job, w, t);
    memset(state + GRADIENT * n, 0, n * sizeof(float));
    memset(t.by_head, 0, s.width * padded(s.knots) * sizeof(float));
    for (count start = 0; start < size; start += TILE) {
      count rows = size - start < TILE ? size - start : TILE;
      gather(job, t, &targets, member, step * size + start, rows);
      forward(s, multiplied, t, rows, 1);
      differentiate_loss(job, t, &targets, rows);
      backward(s, g, t, rows);
    }
    differentiate_multiplying(job, w, g, t);
    update(state, n, job->schedule + 3 * step);
  }
}

/* ---- Prediction ---- */

static void predict_rows(const void *prediction, Space t, count part) {
  const Prediction *job = prediction;
  Sizes s = job->sizes;
  count n = parameter_count(s), knots = padded(s.knots), end = (part + 1) * ROWS_PER_JOB;
  float *total = t.by_steps;
  for (count start = part * ROWS_PER_JOB; start < end && start < job->rows; start += TILE) {
    count rows = job->rows - start < TILE ? job->rows - start : TILE;
    EACH(j, s.plain) EACH(r, rows) t.plain[r * s.plain + j] = job->x[j * job->rows + start + r];
    repeat_continuous(s, &t, rows);
    memset(total, 0, rows * knots * sizeof(float));
    EACH(member, s.members) {
      forward(s, parameters_at(job->parameters + member * n, s), t, rows, 0);
      EACH_VECTOR(i, rows * knots) AT(total + i) += AT(t.steps + i);
      EACH(r, rows) job->medians[member * job->rows + start + r] = t.steps[r * knots + s.knots / 2];
    }
    /* Quantiles are linear in the steps, so the members' steps can be averaged first. */
    product(t.quantiles, SET, rows_of(total, knots), job->stairs, rows, s.knots, knots);
    double share = 1.0 / s.members;
    EACH(k, s.knots) EACH(r, rows)
      job->mean[k * job->rows + start + r] = share * t.quantiles[r * knots + k];
  }
}

/* ---- Interpolation ---- */

enum { CELLS = 1024 };

/* Which of some equal cells holds x. It never falls as x rises, and NaN is in the first. */
INLINE count cell_of(double x, double low, double scale) {
  double place = (x - low) * scale;
  place = place > 0 ? place : 0;
  return place < CELLS - 1 ? place : CELLS - 1;
}

/* As numpy's interp, but a table of cells replaces the search, whose branches are slow. */
static void interpolate_all(const Interpolation *job) {
  const double *points = job->points, *values = job->values;
  count last = job->size - 1, outer = last > 3, first_in[CELLS];
  /* The outermost points may be far outliers, so the cells span the others. */
  double low = points[outer], scale = CELLS / (points[last - outer] - low);
  for (count cell = 0, j = 0; cell < CELLS; first_in[cell++] = j)
    while (j + 1 < last && cell_of(points[j + 1], low, scale) < cell) j++;
  EACH(i, job->n) {
    double x = job->x[i] > points[0] ? job->x[i] : points[0];
    count j = first_in[cell_of(x, low, scale)];
    j += (j + 1 < last) & (points[j + 1] <= x);
    while (points[j + 1] <= x && j + 1 < last) j++;
    double slope = (values[j + 1] - values[j]) / (points[j + 1] - points[j]);
    job->out[i] = x < points[last] ? slope * (x - points[j]) + values[j] : values[last];
  }
}

/* ---- Trees ---- */

enum { ROWS_AT_ONCE = 8 };

/* As Forest._descend, for one tree. Several rows go down together, to hide the wait for memory. */
static void descend_tree(const void *descent, Space unused, count tree) {
  (void)unused;
  const Descent *job = descent;
  for (count start = 0; start < job->rows; start += ROWS_AT_ONCE) {
    count rows = job->rows - start < ROWS_AT_ONCE ? job->rows - start : ROWS_AT_ONCE;
    int32_t nodes[ROWS_AT_ONCE];
    EACH(r, rows) nodes[r] = job->roots[tree];
    for (int is_going = nodes[0] >= 0; is_going;) {
      is_going = 0;
      EACH(r, rows) {
        count node = nodes[r] < 0 ? 0 : nodes[r];
        float value = job->x[(start + r) * job->width + job->columns[node]];
        int32_t next = job->children[2 * node + (value > job->thresholds[node])];
        nodes[r] = nodes[r] < 0 ? nodes[r] : next;
        is_going |= nodes[r] >= 0;
      }
    }
    EACH(r, rows) job->leaves[tree * job->rows + start + r] = ~nodes[r];
  }
}

/* ---- Threads ---- */

/* Parts of a job that share nothing, so it does not matter which thread takes which. */
typedef struct {
  void (*run)(const void *job, Space space, count part);
  const void *job;
  Sizes sizes;
  count parts, taken;
} Queue;

static THREAD_RESULT work(void *shared) {
  Queue *queue = shared;
  Arena arena = {0};
  take_space(&arena, queue->sizes);
  void *memory = calloc(arena.used + 16, sizeof(float));
  if (!memory) return 0;
  arena = (Arena){(float *)(((uintptr_t)memory + 63) & ~(uintptr_t)63), 0};
  Space space = take_space(&arena, queue->sizes);
#ifdef __x86_64__
  /* Subnormal numbers are slow here, so they count as zero until the work is done. */
  unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | 0x8040);
#endif
  for (count part; (part = __atomic_fetch_add(&queue->taken, 1, __ATOMIC_RELAXED)) < queue->parts;)
    queue->run(queue->job, space, part);
#ifdef __x86_64__
  _mm_setcsr(mode);
#endif
  free(memory);
  return 0;
}

/* Returns whether the work was done. No thread outlives the call, so forking stays safe. */
static int share_out(Queue queue, int threads) {
  Thread others[MOST_THREADS];
  int started = 0;
  for (int i = 1; i < threads && i < queue.parts && i < MOST_THREADS; i++)
    started += start_thread(&others[started], work, &queue);
  work(&queue);
  EACH(i, started) join_thread(others[i]);
  return queue.taken >= queue.parts;
}

/* ---- What Python calls ---- */

EXPORT int train(const Training *job, int threads) {
  return share_out((Queue){train_member, job, job->sizes, job->sizes.members, 0}, threads);
}

EXPORT int predict(const Prediction *job, int threads) {
  count parts = (job->rows + ROWS_PER_JOB - 1) / ROWS_PER_JOB;
  return share_out((Queue){predict_rows, job, job->sizes, parts, 0}, threads);
}

EXPORT int interpolate(const Interpolation *job, int threads) {
  (void)threads;
  interpolate_all(job);
  return 1;
}

EXPORT int descend(const Descent *job, int threads) {
  Sizes least = {.depth = 1};
  return share_out((Queue){descend_tree, job, least, job->trees, 0}, threads);
}

EXPORT int padding(void) { return PAD; }
EXPORT int most_lanes(void) { return processor_lanes(); }
EXPORT int size_of_sizes(void) { return sizeof(Sizes); }
EXPORT int size_of_training(void) { return sizeof(Training); }
EXPORT int size_of_prediction(void) { return sizeof(Prediction); }
EXPORT int size_of_descent(void) { return sizeof(Descent); }
EXPORT int size_of_interpolation(void) { return sizeof(Interpolation); }

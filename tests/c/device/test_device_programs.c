// Seeded random programs, over several sequences, queues and threads, against their serial result.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/devices.h"

enum {
    TENSORS = 5,
    SLOTS = 4,        // A range starts at one of a tensor's slots.
    SLOT_WORDS = 256, // A multiple of any device's alignment.
    WORDS = SLOTS * SLOT_WORDS,
    THREADS = 3,
    SEQUENCES = 2, // Of each thread.
    MOST_STEPS = 10,
    ROUNDS = 25,
};

typedef struct place {
    int tensor;
    int first;
} place;

typedef enum step_kind {
    MIX,
    COPY,
    FILL
} step_kind;

typedef struct step {
    step_kind kind;
    place source;
    place target;
    mix_parameters parameters;
} step;

typedef struct program {
    rp_sequence *sequence;
    step steps[MOST_STEPS];
    int step_count;
} program;

typedef struct world {
    const rig *rig;
    rp_tensor *tensors[TENSORS];
    pthread_mutex_t order; // Held over each submission, so that the model sees the same order.
    uint32_t model[TENSORS][WORDS];
} world;

// cmocka's assertions work only on the main thread, so a player just counts what goes wrong.
typedef struct player {
    world *world;
    random_source random;
    program programs[SEQUENCES];
    int faults;
} player;

static int pick(player *p, int count)
{
    return (int)random_integer(&p->random, 0, count - 1);
}

static step random_step(player *p)
{
    for (;;) {
        step s = {(step_kind[]){MIX, MIX, MIX, MIX, COPY, COPY, FILL}[pick(p, 7)]};
        s.parameters =
            (mix_parameters){1 + pick(p, 2 * SLOT_WORDS), 1 + 2 * pick(p, 9), pick(p, 1 << 30)};
        s.source = (place){pick(p, TENSORS), pick(p, SLOTS - 1) * SLOT_WORDS};
        s.target = (place){pick(p, TENSORS), pick(p, SLOTS - 1) * SLOT_WORDS};
        if (s.source.tensor != s.target.tensor ||
            abs(s.source.first - s.target.first) >= s.parameters.count)
            return s;
    }
}

static rp_range range_of(const world *w, place at, int count)
{
    return (rp_range){w->tensors[at.tensor], at.first * sizeof(uint32_t), count * sizeof(uint32_t)};
}

static void record_program(player *p, program *g)
{
    const rig *r = p->world->rig;
    assert_ok(rp_sequence_create(r->device, (uint32_t)pick(p, 3), &g->sequence));
    g->step_count = 1 + pick(p, MOST_STEPS);
    for (int i = 0; i < g->step_count; i++) {
        step s = g->steps[i] = random_step(p);
        rp_range source = range_of(p->world, s.source, s.parameters.count);
        rp_range target = range_of(p->world, s.target, s.parameters.count);
        if (s.kind == MIX)
            record_mix(r, g->sequence, source, target, s.parameters);
        else if (s.kind == COPY)
            assert_ok(rp_sequence_copy(g->sequence, source, target));
        else
            assert_ok(rp_sequence_fill(g->sequence, target, s.parameters.add));
    }
}

static void run_model(world *w, const program *g)
{
    for (const step *s = g->steps; s < g->steps + g->step_count; s++) {
        const uint32_t *source = &w->model[s->source.tensor][s->source.first];
        uint32_t *target = &w->model[s->target.tensor][s->target.first];
        for (int i = 0; i < s->parameters.count; i++) {
            if (s->kind == MIX)
                target[i] = target[i] * s->parameters.keep + source[i] * 3 + s->parameters.add;
            else
                target[i] = s->kind == COPY ? source[i] : s->parameters.add;
        }
    }
}

static void change_parameters(player *p, program *g)
{
    size_t dispatch = 0;
    for (step *s = g->steps; s < g->steps + g->step_count; s++) {
        if (s->kind != MIX)
            continue;
        s->parameters.add += (uint32_t)pick(p, 2);
        p->faults += rp_sequence_set_parameters(g->sequence, dispatch++, &s->parameters,
                                                sizeof s->parameters) != RP_OK;
    }
}

static bool agrees(world *w, int tensor)
{
    uint32_t seen[WORDS];
    return rp_tensor_read(w->tensors[tensor], 0, seen, sizeof seen) == RP_OK &&
           memcmp(seen, w->model[tensor], sizeof seen) == 0;
}

static void touch_from_host(player *p)
{
    world *w = p->world;
    int tensor = pick(p, TENSORS);
    int index = pick(p, WORDS);
    uint32_t word = w->model[tensor][index] = (uint32_t)pick(p, 1 << 30);
    p->faults +=
        rp_tensor_write(w->tensors[tensor], index * sizeof word, &word, sizeof word) != RP_OK;
    p->faults += !agrees(w, pick(p, TENSORS));
}

// Half the submissions wait for a gate that opens only after the lock, when others may be behind.
static void *play(void *argument)
{
    player *p = argument;
    for (int round = 0; round < ROUNDS; round++) {
        program *g = &p->programs[pick(p, SEQUENCES)];
        rp_event *gate = NULL;
        rp_event *done = NULL;
        change_parameters(p, g);
        if (pick(p, 2))
            p->faults += rp_event_create(&gate) != RP_OK;

        pthread_mutex_lock(&p->world->order);
        if (!pick(p, 6))
            touch_from_host(p);
        if (!gate && !pick(p, 4))
            p->faults += rp_sequence_run(g->sequence) != RP_OK;
        else
            p->faults += rp_sequence_submit(g->sequence, &gate, gate != NULL, &done) != RP_OK;
        run_model(p->world, g);
        pthread_mutex_unlock(&p->world->order);

        if (gate) {
            sched_yield();
            p->faults += rp_event_signal(gate, RP_OK, NULL) != RP_OK;
        }
        if (done && !pick(p, 5))
            p->faults += rp_event_wait(done, pick(p, 2) ? RP_FOREVER : 60) != RP_OK;
        rp_event_release(gate);
        rp_event_release(done);
    }
    return NULL;
}

static void run_seed(const rig *r, uint64_t seed)
{
    world w = {r, .order = PTHREAD_MUTEX_INITIALIZER};
    random_source random = {seed};
    for (int t = 0; t < TENSORS; t++) {
        for (int i = 0; i < WORDS; i++)
            w.model[t][i] = (uint32_t)random_integer(&random, 1, INT32_MAX);
        rp_memory memory = t < 2 ? RP_MEMORY_DEVICE : (rp_memory)random_integer(&random, 0, 3);
        w.tensors[t] = make_words(r, memory, WORDS, w.model[t]);
    }
    player players[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        players[i] = (player){&w, {seed * 1000 + i}};
        for (int j = 0; j < SEQUENCES; j++)
            record_program(&players[i], &players[i].programs[j]);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, play, &players[i]), 0);

    int faults = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        faults += players[i].faults;
        for (int j = 0; j < SEQUENCES; j++)
            rp_sequence_release(players[i].programs[j].sequence);
    }
    for (int t = 0; t < TENSORS; t++) {
        faults += !agrees(&w, t);
        rp_tensor_release(w.tensors[t]);
    }
    if (faults)
        fail_msg("seed %d: %d calls failed or results differed", (int)seed, faults);
}

static void random_programs_equal_their_serial_result(void **state)
{
    const char *setting = getenv("REDPOLL_TEST_SEEDS");
    long count = setting ? strtol(setting, NULL, 10) : 5;
    for (long seed = 1; seed <= count; seed++)
        run_seed(*state, (uint64_t)seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_programs_equal_their_serial_result)};
    int failures = run_device_tests(tests, NULL);
    use_quirks("api=opencl no-sub-buffers reason=test");
    return failures + run_device_tests(tests, "minimum");
}

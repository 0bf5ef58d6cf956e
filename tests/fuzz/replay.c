// Usage: fuzz_TARGET MUTANTS SEED...
//
// The engine for builds without libFuzzer: runs each seed file, and then that many mutants of it.
// The mutants depend on the seed's bytes alone, not on the time or on the code under test, so a run
// that passed can only fail after a change that makes the code wrong.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/containers/hash.h"
#include "base/file.h"
#include "base/numbers.h"
#include "dice.h"
#include "target.h"

enum {
    CAPACITY = 1 << 16,
    MOST_CHANGES = 3,
    CPU_SECONDS_AN_INPUT = 60,
};

static dice die;
static FILE *latest; // Holds the input that is running, so that it outlives a crash.

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity)
{
    size_t at = roll(&die, size), length = 1 + roll(&die, 8);
    if (size == 0)
        return 0;
    length = RP_MIN(length, size - at);
    switch (roll(&die, 6)) {
    case 0: return at + 1;
    case 1: memmove(data + at, data + at + length, size - at - length); return size - length;
    case 2:
        length = RP_MIN(length, capacity - size);
        memmove(data + at + length, data + at, size - at);
        return size + length;
    case 3: data[at] = data[roll(&die, size)]; return size;
    case 4: data[at] ^= 1 << roll(&die, 8); return size;
    default: memcpy(data + at, &(int64_t){awkward_integer(&die, data[at])}, length); return size;
    }
}

// A target that knows its format has one of its own.
__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity,
                                                     unsigned seed)
{
    (void)seed;
    return LLVMFuzzerMutate(data, size, capacity);
}

static _Noreturn void give_up(const char *problem)
{
    fprintf(stderr, "%s\n", problem);
    exit(2);
}

static void run(const uint8_t *data, size_t size)
{
    uint8_t *exact = malloc(RP_MAX(size, 1)); // With no slack to hide an overrun.
    if (!exact || pwrite(fileno(latest), data, size, 0) != (ssize_t)size ||
        ftruncate(fileno(latest), (off_t)size) != 0)
        give_up(strerror(errno));
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_AN_INPUT}, NULL);
    LLVMFuzzerTestOneInput(memcpy(exact, data, size), size);
    free(exact);
}

static void run_seed(const char *path, long mutant_count)
{
    static uint8_t data[CAPACITY];
    rp_file_contents seed;
    if (rp_file_read(path, &seed) != RP_OK)
        give_up(rp_last_error());
    if (seed.size == 0 || seed.size > CAPACITY)
        give_up("a seed is empty or too large");
    rp_hash hash = {0};
    rp_hash_bytes(&hash, seed.data, seed.size);
    die = (dice){hash.low};

    run(seed.data, seed.size);
    for (long i = 0; i < mutant_count; i++) {
        size_t size = seed.size;
        memcpy(data, seed.data, size);
        for (size_t changes = 1 + roll(&die, MOST_CHANGES); changes; changes--)
            size = LLVMFuzzerCustomMutator(data, size, CAPACITY, (unsigned)roll(&die, UINT32_MAX));
        run(data, size);
    }
    rp_file_free(&seed);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        give_up("expected a count of mutants and some seed files");
    char path[4096];
    snprintf(path, sizeof path, "%s.finding", argv[0]);
    latest = fopen(path, "wbe");
    if (!latest)
        give_up(strerror(errno));

    long mutant_count = strtol(argv[1], NULL, 10);
    for (int i = 2; i < argc; i++)
        run_seed(argv[i], mutant_count);
    printf("%s: %d seeds, each with %ld mutants\n", argv[0], argc - 2, mutant_count);
    fclose(latest);
    return remove(path) != 0;
}

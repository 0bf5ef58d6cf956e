// Finds speech with Silero VAD in a pipe of sound: detect_speech MODEL <SAMPLES
//
// The samples are raw: one channel of 16 bits, 16,000 a second. Each line of the output is the
// start and the end of some speech, in seconds. docs/sound.md explains this program.
#include <string.h>

#include "check.h"

enum {
    RATE = 16000,
    CHUNK = 512,      // The model takes so many new samples at each run,
    OVERLAP = 64,     // after so many that it has heard already.
    PAUSE_CHUNKS = 8, // A shorter pause than this does not end the speech.
};

// Moves the window on by one chunk. Silence fills the last. Returns false at the end of the stream.
static bool read_chunk(float *window)
{
    int16_t samples[CHUNK] = {0};
    size_t count = fread(samples, sizeof *samples, CHUNK, stdin);
    require(!ferror(stdin), "cannot read the sound");
    memcpy(window, window + CHUNK, OVERLAP * sizeof *window);
    for (size_t i = 0; i < CHUNK; i++)
        window[OVERLAP + i] = (float)samples[i] / 32768;
    return count > 0;
}

static void print_speech(long first_chunk, long end_chunk)
{
    printf("%.3f %.3f\n", (double)first_chunk * CHUNK / RATE, (double)end_chunk * CHUNK / RATE);
    require(fflush(stdout) == 0, "cannot write the times");
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage: detect_speech MODEL <SAMPLES");
    // The session feeds the model's output "stateN" to its input "state" in the next run. A model
    // this small is quickest on one core.
    rp_state_pair memory = {"state", "stateN"};
    rp_session_options options = {sizeof options, .device = "cpu", .threads = 1};
    options.states = &memory;
    options.state_count = 1;
    rp_model *model;
    rp_session *session;
    check(rp_model_load(argv[1], NULL, &model));
    check(rp_session_create(model, &options, &session));

    rp_tensor *window, *rate;
    check(rp_tensor_create(RP_FLOAT32, 2, (int64_t[]){1, OVERLAP + CHUNK}, &window));
    check(rp_tensor_create(RP_INT64, 0, NULL, &rate));
    *(int64_t *)rp_tensor_data(rate) = RATE;
    check(rp_session_set_input(session, "input", window));
    check(rp_session_set_input(session, "sr", rate));

    long first = -1, end = 0; // The chunks of the speech in progress. `first` is -1 between those.
    for (long chunk = 0; read_chunk(rp_tensor_data(window)); chunk++) {
        check(rp_session_run(session));
        if (*(float *)rp_tensor_data(rp_session_get_output(session, 0)) > 0.5f) {
            first = first < 0 ? chunk : first;
            end = chunk + 1;
        } else if (first >= 0 && chunk + 1 - end >= PAUSE_CHUNKS) {
            print_speech(first, end);
            first = -1;
        }
    }
    if (first >= 0)
        print_speech(first, end);

    rp_tensor_release(rate);
    rp_tensor_release(window);
    rp_session_release(session);
    rp_model_release(model);
    return 0;
}

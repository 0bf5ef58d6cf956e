// Doubles the size of a stream of frames: enlarge_frames MODEL WIDTH HEIGHT [DEVICE] <IN >OUT
//
// A frame is raw RGB, three bytes a pixel, row by row. docs/walkthrough.md explains this program.
#include "check.h"

static void print_warning(void *unused, rp_log_level level, const char *message)
{
    (void)unused;
    (void)level;
    fprintf(stderr, "redpoll: %s\n", message);
}

static void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

// The model wants one plane for each colour, with values from 0 to 1. Returns false at the end of
// the stream.
static bool read_frame(rp_tensor *picture)
{
    float *planes = rp_tensor_data(picture);
    size_t pixel_count = rp_tensor_element_count(picture) / 3;
    for (size_t i = 0; i < 3 * pixel_count; i++) {
        int byte = getchar();
        if (byte == EOF && (i > 0 || ferror(stdin)))
            fail("cannot read a whole frame: check the width and the height");
        if (byte == EOF)
            return false;
        planes[i % 3 * pixel_count + i / 3] = (float)byte / 255;
    }
    return true;
}

static void write_frame(const rp_tensor *picture)
{
    if (rp_tensor_dtype(picture) != RP_FLOAT32)
        fail("expected a model whose output is float32");
    const float *planes = rp_tensor_data(picture);
    size_t pixel_count = rp_tensor_element_count(picture) / 3;
    for (size_t i = 0; i < 3 * pixel_count; i++) {
        float value = planes[i % 3 * pixel_count + i / 3];
        putchar(value >= 1 ? 255 : value > 0 ? (int)(value * 255 + 0.5f) : 0);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write a frame");
}

int main(int argc, char **argv)
{
    int64_t width = argc > 3 ? strtoll(argv[2], NULL, 10) : 0;
    int64_t height = argc > 3 ? strtoll(argv[3], NULL, 10) : 0;
    if (width <= 0 || height <= 0)
        fail("usage: enlarge_frames MODEL WIDTH HEIGHT [DEVICE] <IN >OUT");
    rp_log_set_callback(print_warning, NULL, RP_LOG_WARNING);

    rp_model *model;
    rp_session *session;
    rp_session_options options = {.size = sizeof options, .device = argc > 4 ? argv[4] : "auto"};
    check(rp_model_load(argv[1], NULL, &model));
    check(rp_session_create(model, &options, &session));

    rp_tensor *picture;
    check(rp_tensor_create(RP_FLOAT32, 4, (int64_t[]){1, 3, height, width}, &picture));
    check(rp_session_set_input(session, "picture", picture));

    while (read_frame(picture)) {
        check(rp_session_run(session));
        write_frame(rp_session_get_output(session, 0));
    }

    rp_tensor_release(picture);
    rp_session_release(session);
    rp_model_release(model);
    return 0;
}

// Finds faces with UltraFace in a pipe of NV12 frames: detect_frames MODEL WIDTH HEIGHT [DEVICE]
// Each line of the output is a frame's number, a score, and a box's left, top, right and bottom.
#include <math.h>

#include "check.h"

// The area that two boxes share, over the area that they cover.
static float overlap(const float *a, const float *b)
{
    float shared = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0) *
                   fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0);
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}

int main(int argc, char **argv)
{
    require(argc > 3, "usage: detect_frames MODEL WIDTH HEIGHT [DEVICE] <FRAMES");
    rp_frame_options camera = {sizeof camera, RP_FRAME_NV12, strtoul(argv[2], NULL, 10),
                               strtoul(argv[3], NULL, 10), .fit = RP_FIT_LETTERBOX};
    camera.mean = (float[]){127}, camera.std = (float[]){128};
    camera.mean_count = camera.std_count = 1;
    rp_session_options options = {sizeof options, .device = argv[4]};
    rp_model *file, *model;
    rp_session *session;
    rp_tensor *frame;
    check(rp_model_load(argv[1], NULL, &file));
    check(rp_model_with_frame(file, &camera, &model));
    check(rp_session_create(model, &options, &session));
    check(rp_tensor_create(RP_UINT8, 1, rp_model_get_input(model, 0)->shape, &frame));
    check(rp_session_set_input(session, NULL, frame));

    size_t size = rp_tensor_byte_size(frame), got;
    for (long number = 0; (got = fread(rp_tensor_data(frame), 1, size, stdin)) == size; number++) {
        check(rp_session_run(session));
        float(*scores)[2] = rp_tensor_data(rp_session_get_output(session, 0)); // Background, face.
        float(*boxes)[4] = rp_tensor_data(rp_session_get_output(session, 1));
        size_t count = rp_tensor_element_count(rp_session_get_output(session, 1)) / 4;
        check(rp_frame_map_boxes(model, NULL, NULL, RP_UNITS_FRACTIONS, boxes[0], count));
        for (size_t i = 0; i < count; i++) { // Many boxes find each face: keep the surest.
            bool is_best = scores[i][1] > 0.7f;
            for (size_t j = 0; is_best && j < count; j++)
                is_best = scores[j][1] < scores[i][1] || (scores[j][1] == scores[i][1] && j >= i) ||
                          overlap(boxes[i], boxes[j]) < 0.3f;
            if (is_best)
                printf("%ld %.2f %.0f %.0f %.0f %.0f\n", number, scores[i][1], boxes[i][0],
                       boxes[i][1], boxes[i][2], boxes[i][3]);
        }
        require(fflush(stdout) == 0, "cannot write the boxes");
    }
    require(got == 0 && !ferror(stdin), "cannot read a whole frame: check the width and height");
    rp_tensor_release(frame);
    rp_session_release(session);
    rp_model_release(model);
    rp_model_release(file);
    return 0;
}

// The choices that "auto" keeps in the tuning file.
//
// Each is kept under a key that names the GPU and its driver. Those names cost a driver's loading,
// so a second copy, the hint, is kept under a key that names only the machine's kinds of GPU.
#ifndef RP_RUNTIME_AUTO_CHOICES_H
#define RP_RUNTIME_AUTO_CHOICES_H

#include "runtime/session.h"

enum {
    // "auto" chooses once for each size class of inputs. The class is the logarithm, to the base 4,
    // of the inputs' total bytes.
    RP_SIZE_CLASSES = 32
};

typedef enum rp_choice {
    RP_CHOICE_UNKNOWN, // The tuning file has not been asked, or has nothing.
    RP_CHOICE_UNTRIED,
    RP_CHOICE_GPU,
    RP_CHOICE_CPU,
    RP_CHOICE_DIFFERS, // The GPU's results were not the CPU's.
    RP_CHOICE_FAILED,  // The GPU could not run the model. This one is never stored.
} rp_choice;

size_t rp_size_class_of(const rp_session *session);

// These concern the inputs that are bound. A file that cannot be read or written only goes into the
// log, since the session can do without it.

// Needs no GPU. RP_CHOICE_GPU only says that rp_choice_recall() is worth asking.
rp_choice rp_choice_recall_hint(const rp_session *session);

// For these the session's `auto_gpu` must be open.
rp_choice rp_choice_recall(const rp_session *session);
void rp_choice_store(const rp_session *session, rp_choice choice);

#endif

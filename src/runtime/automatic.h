// The device "auto", which finds out whether the GPU or the CPU runs a model faster. On small
// boards, and for small models, the GPU often loses, and no estimate is as good as timing both.
#ifndef RP_RUNTIME_AUTOMATIC_H
#define RP_RUNTIME_AUTOMATIC_H

#include "runtime/session.h"

// If the device list starts with "auto", puts the faster device for the inputs at hand first in
// `devices`. The choice is remembered in the session and in the tuning file.
rp_status rp_session_rank_devices(rp_session *session, rp_backend_list *devices);

#endif

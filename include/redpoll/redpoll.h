// All of Redpoll's public API. It compiles as C99 and as C++11.
//
// A program that is built with this version runs with any later one of the same soname:
// - A struct that you fill starts with its size, unless it says that it is fixed. Later versions
//   may add fields, for which zero keeps today's behaviour.
// - A struct that the library hands out by pointer may grow at its end. Arrays keep their length.
// - Later versions may add values to an enum, and bits to a set of flags.
//
// A list is passed as a pointer and then a count, and a shape as a rank and then the sizes. A call
// copies the strings and lists that it is given, unless it says otherwise. A call that returns an
// rp_status refuses a NULL handle; the others take NULL only where they say so.
#ifndef REDPOLL_REDPOLL_H
#define REDPOLL_REDPOLL_H

#include "redpoll/compute.h"
#include "redpoll/doctor.h"
#include "redpoll/frame.h"
#include "redpoll/model.h"
#include "redpoll/network.h"
#include "redpoll/operator.h"
#include "redpoll/session.h"
#include "redpoll/state.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"
#include "redpoll/training.h"

#endif

// All of Redpoll's public API.
#ifndef REDPOLL_REDPOLL_H
#define REDPOLL_REDPOLL_H

#include "redpoll/compute.h"
#include "redpoll/model.h"
#include "redpoll/network.h"
#include "redpoll/operator.h"
#include "redpoll/session.h"
#include "redpoll/status.h"
#include "redpoll/tensor.h"
#include "redpoll/training.h"

#endif

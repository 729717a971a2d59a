#pragma once

#include "clarinet/builder.hpp"
#include "clarinet/compare.hpp"
#include "clarinet/compile.hpp"
#include "clarinet/detector_stages.hpp"
#include "clarinet/device.hpp"
#include "clarinet/error.hpp"
#include "clarinet/frames.hpp"
#include "clarinet/heads.hpp"
#include "clarinet/model.hpp"
#include "clarinet/recognise.hpp"
#include "clarinet/session.hpp"
#include "clarinet/tensor.hpp"

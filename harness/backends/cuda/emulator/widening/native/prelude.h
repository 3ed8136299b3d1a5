// The emulator's prelude, and the widened forms. It is precompiled.
// In the user's code, rewrite.py renames every name that is declared here with the prefix `unrounded_`.
#pragma once

#include "../../native/prelude.h"
#include "runtime.h"
#include "real.h"
#include "float_math.h"
#include "half_math.h"
#include "layout.h"
#include "entry.h"

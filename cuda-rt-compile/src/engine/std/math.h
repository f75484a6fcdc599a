// Stands in for <math.h> and <cmath>. NVRTC has the functions built in, outside `std`.
#pragma once

#include <cuda_rt/std/math_constants.h>

namespace std {
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
using ::acos; using ::acosf; using ::acosh; using ::acoshf; using ::asin; using ::asinf;
using ::asinh; using ::asinhf; using ::atan; using ::atanf; using ::atan2; using ::atan2f;
using ::atanh; using ::atanhf; using ::cbrt; using ::cbrtf; using ::ceil; using ::ceilf;
using ::copysign; using ::copysignf; using ::cos; using ::cosf; using ::cosh; using ::coshf;
using ::erf; using ::erff; using ::erfc; using ::erfcf; using ::exp; using ::expf; using ::exp2;
using ::exp2f; using ::expm1; using ::expm1f; using ::fabs; using ::fabsf; using ::fdim;
using ::fdimf; using ::floor; using ::floorf; using ::fma; using ::fmaf; using ::fmax;
using ::fmaxf; using ::fmin; using ::fminf; using ::fmod; using ::fmodf; using ::frexp;
using ::frexpf; using ::hypot; using ::hypotf; using ::ilogb; using ::ilogbf; using ::ldexp;
using ::ldexpf; using ::lgamma; using ::lgammaf; using ::llrint; using ::llrintf; using ::llround;
using ::llroundf; using ::log; using ::logf; using ::log10; using ::log10f; using ::log1p;
using ::log1pf; using ::log2; using ::log2f; using ::logb; using ::logbf; using ::lrint;
using ::lrintf; using ::lround; using ::lroundf; using ::modf; using ::modff; using ::nan;
using ::nanf; using ::nearbyint; using ::nearbyintf; using ::nextafter; using ::nextafterf;
using ::pow; using ::powf; using ::remainder; using ::remainderf; using ::remquo; using ::remquof;
using ::rint; using ::rintf; using ::round; using ::roundf; using ::scalbln; using ::scalblnf;
using ::scalbn; using ::scalbnf; using ::sin; using ::sinf; using ::sinh; using ::sinhf;
using ::sqrt; using ::sqrtf; using ::tan; using ::tanf; using ::tanh; using ::tanhf;
using ::tgamma; using ::tgammaf; using ::trunc; using ::truncf;
}

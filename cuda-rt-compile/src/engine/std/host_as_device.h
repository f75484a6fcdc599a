// `-default-device` covers only functions without a mark. This takes the host's mark away.
#pragma once

#undef __host__
#define __host__

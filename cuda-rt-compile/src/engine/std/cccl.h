// Follows a header of CCCL's that stands in for the standard one, and puts its names in `std`.
#pragma once

namespace std {
using namespace ::cuda::std;
}

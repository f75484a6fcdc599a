#include "endless.cuh"

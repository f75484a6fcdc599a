#pragma once
#include "my headers/twice.cuh"

#define FIVE 5

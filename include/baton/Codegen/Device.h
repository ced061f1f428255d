// The released path of baton/Analysis/Device.h.

#ifndef BATON_CODEGEN_DEVICE_H
#define BATON_CODEGEN_DEVICE_H

#include "baton/Analysis/Device.h"

#endif // BATON_CODEGEN_DEVICE_H

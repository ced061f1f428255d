// A helper in a library of its own.

#include "Helper.h"

int getFromHelper() { return 100; }

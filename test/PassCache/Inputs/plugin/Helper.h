// A constant in a header, and a function in another file.

#pragma once

constexpr int kFromHeader = 10;
int getFromHelper();

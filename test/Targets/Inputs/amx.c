// Preloaded, lets code for AMX run on a CPU without it: each such instruction
// traps, and is carried out here as Intel's manual describes it.

// NOLINTNEXTLINE(readability-identifier-naming)
#define _GNU_SOURCE
#include <dlfcn.h>
#include <float.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { Tiles = 8, Rows = 16, RowBytes = 64 };

static _Thread_local struct {
  uint8_t palette, startRow, reserved[14];
  uint16_t rowBytes[16];
  uint8_t rows[16];
} settings;
static _Thread_local uint8_t tiles[Tiles][Rows][RowBytes];
static int permitted;

static void require(int holds) {
  if (!holds)
    abort();
}

static float flush(float value) {
  return value > -FLT_MIN && value < FLT_MIN ? 0 : value;
}

static float widen(const uint8_t *half) {
  uint32_t bits = (uint32_t)(half[0] | half[1] << 8) << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return flush(value);
}

static void multiply(int sums, int left, int right) {
  require(sums != left && sums != right && left != right &&
          settings.rows[sums] == settings.rows[left] &&
          settings.rowBytes[left] / 4 == settings.rows[right] &&
          settings.rowBytes[sums] == settings.rowBytes[right]);
  for (int m = 0; m < settings.rows[sums]; ++m)
    for (int n = 0; n < settings.rowBytes[sums]; n += 4) {
      float sum;
      memcpy(&sum, &tiles[sums][m][n], sizeof sum);
      for (int k = 0; k < settings.rowBytes[left]; k += 2)
        sum +=
            widen(&tiles[left][m][k]) * widen(&tiles[right][k / 4][n + k % 4]);
      sum = flush(sum);
      memcpy(&tiles[sums][m][n], &sum, sizeof sum);
    }
}

struct Operand {
  intptr_t base, index;
  int length;
};

/// `code` starts with a VEX prefix of three bytes.
static struct Operand decode(const uint8_t *code, const greg_t *registers) {
  static const int kNumbers[] = {
      REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  struct Operand operand = {0, 0, 5};
  int mode = code[4] >> 6, base = code[4] & 7;
  if (mode == 3)
    return operand;
  if (base == 4) {
    int sib = code[operand.length++];
    int index = (sib >> 3 & 7) | (code[1] & 0x40 ? 0 : 8);
    operand.index = index == 4 ? 0 : registers[kNumbers[index]] << (sib >> 6);
    base = sib & 7;
  }
  require(mode != 0 || base != 5);
  int32_t offset = mode == 1 ? (code[operand.length] ^ 0x80) - 0x80 : 0;
  if (mode == 2)
    memcpy(&offset, code + operand.length, sizeof offset);
  operand.length += mode * mode;
  operand.base = registers[kNumbers[base | (code[1] & 0x20 ? 0 : 8)]] + offset;
  return operand;
}

static void *toPointer(intptr_t address) {
  return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static void emulate(int signal, siginfo_t *info, void *context) {
  (void)signal;
  const uint8_t *code = info->si_addr;
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  require(permitted && code[0] == 0xc4 && (code[1] & 31) == 2);
  struct Operand operand = decode(code, registers);
  registers[REG_RIP] += operand.length;
  int tile = code[4] >> 3 & 7, instruction = code[3] << 4 | (code[2] & 3);
  if (instruction == 0x490) {
    memset(&settings, 0, sizeof settings);
    memset(tiles, 0, sizeof tiles);
    if (code[4] != 0xc0)
      memcpy(&settings, toPointer(operand.base + operand.index),
             sizeof settings);
    return;
  }
  require(settings.palette == 1 && settings.rows[tile] > 0 &&
          settings.rows[tile] <= Rows && settings.rowBytes[tile] <= RowBytes);
  if (instruction == 0x5c2)
    return multiply(tile, code[4] & 7, ~code[2] >> 3 & 7);
  for (int row = 0; row < settings.rows[tile]; ++row) {
    void *place = toPointer(operand.base + row * operand.index);
    if (instruction == 0x493)
      memset(tiles[tile][row], 0, RowBytes);
    else if (instruction == 0x4b3)
      memcpy(tiles[tile][row], place, settings.rowBytes[tile]);
    else if (instruction == 0x4b2)
      memcpy(place, tiles[tile][row], settings.rowBytes[tile]);
    else
      abort();
  }
}

/// Grants the permission that a process has to ask for.
long syscall(long number, ...) {
  long arguments[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; ++i)
    arguments[i] = va_arg(list, long);
  va_end(list);
  long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  long result = real(number, arguments[0], arguments[1], arguments[2],
                     arguments[3], arguments[4], arguments[5]);
  if (number != SYS_arch_prctl || (int)arguments[0] != 0x1023 ||
      (int)arguments[1] != 18)
    return result;
  permitted = 1;
  struct sigaction action = {.sa_sigaction = emulate, .sa_flags = SA_SIGINFO};
  return sigaction(SIGILL, &action, NULL);
}

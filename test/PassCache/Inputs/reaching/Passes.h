// Passes that read more than their op, each in an object of its own.

#ifndef BATON_TEST_PASSCACHE_REACHING_PASSES_H
#define BATON_TEST_PASSCACHE_REACHING_PASSES_H

void registerLevelPass(int level);
void registerTilePass();

#endif // BATON_TEST_PASSCACHE_REACHING_PASSES_H

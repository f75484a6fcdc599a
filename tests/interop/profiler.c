// A stand-in for a profiler's NVTX library, which prints what it is told.
#include <stddef.h>
#include <stdio.h>

enum { ETID_CALLBACKS = 1, MODULE_CORE = 1, MARK_A = 2, RANGE_PUSH_A = 9, RANGE_POP = 11 };

typedef void (*Function)(void);
typedef struct {
    size_t struct_size;
    int (*GetModuleFunctionTable)(int module, Function ***table, unsigned *size);
} Callbacks;

static void mark(const char *text) { fprintf(stderr, "[%s]", text); }
static int push(const char *name) { return fprintf(stderr, "(%s ", name); }
static int pop(void) { return fprintf(stderr, ")"); }

int InitializeInjectionNvtx2(const void *(*export_table)(unsigned)) {
    const Callbacks *callbacks = export_table(ETID_CALLBACKS);
    Function **table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(MODULE_CORE, &table, &size) || size <= RANGE_POP) return 0;
    *table[MARK_A] = (Function)mark;
    *table[RANGE_PUSH_A] = (Function)push;
    *table[RANGE_POP] = (Function)pop;
    return 1;
}

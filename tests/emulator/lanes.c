#include "emulator/lanes.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define MAX_THREADS 1024
#define LANES 32
#define STACK_BYTES (64 * 1024)

typedef enum { RUNNABLE, AT_SHUFFLE, AT_BARRIER, RETURNED } lane_state;

/* ucontext makes a system call at every switch, so it only starts the stacks. */
typedef struct {
    void *registers[5];
} jump;

typedef struct {
    jump resume;
    lane_state state;
    warp_instruction *instruction;
    bool started;
} lane;

emulated_place emulated_self;
static lane lanes[MAX_THREADS];
static void *warp_operands[LANES];
static _Alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
static jump scheduler;
static emulated_kernel *current_kernel;
static const void *current_args;

/* gcc must not conclude from their bodies that these functions leave some registers alone. */
#if __has_attribute(noipa)
#define SWITCHES __attribute__((noipa, no_sanitize("address", "thread", "undefined")))
#else
#define SWITCHES __attribute__((noinline, no_sanitize("address", "thread", "undefined")))
#endif

SWITCHES static void jump_to(jump *to) {
    __builtin_longjmp(to->registers, 1);
}

SWITCHES static void switch_to(jump *from, jump *to) {
    if (__builtin_setjmp(from->registers) == 0)
        jump_to(to);
}

static void pause_lane(lane_state state) {
    lane *self = &lanes[emulated_self.thread];
    self->state = state;
    switch_to(&self->resume, &scheduler);
}

/* A lane lives on, and runs every later block too. */
static void lane_main(void) {
    for (;;) {
        current_kernel(current_args);
        pause_lane(RETURNED);
    }
}

SWITCHES static void start_lane(uint32_t thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
    makecontext(&context, lane_main, 0);
    if (__builtin_setjmp(scheduler.registers) == 0)
        setcontext(&context);
}

static void run_lane(uint32_t thread) {
    emulated_self.thread = thread;
    if (lanes[thread].started) {
        switch_to(&scheduler, &lanes[thread].resume);
    } else {
        lanes[thread].started = true;
        start_lane(thread);
    }
}

/* Runs a warp until all its lanes are at a barrier or have returned. */
static void run_warp(uint32_t first) {
    lane *warp = &lanes[first];
    for (;;) {
        uint32_t together = 0, waiting = 0;
        for (uint32_t i = 0; i < LANES; i++) {
            if (warp[i].state == RUNNABLE)
                run_lane(first + i);
            waiting += warp[i].state == AT_SHUFFLE;
            together += warp[i].state == AT_SHUFFLE && warp[i].instruction == warp->instruction;
        }
        if (waiting == 0)
            return;
        if (together != LANES) {
            fprintf(stderr, "emulator: only %u lanes of a warp reached a shuffle\n", together);
            abort();
        }
        warp->instruction(warp_operands);
        for (uint32_t i = 0; i < LANES; i++)
            warp[i].state = RUNNABLE;
    }
}

void emulate_block(emulated_kernel *kernel, const void *args, uint32_t threads,
                   const uint32_t block[3]) {
    current_kernel = kernel;
    current_args = args;
    emulated_self = (emulated_place){.block = {block[0], block[1], block[2]}};
    for (uint32_t i = 0; i < threads; i++)
        lanes[i].state = RUNNABLE;
    for (bool waiting = true; waiting;) {
        for (uint32_t first = 0; first < threads; first += LANES)
            run_warp(first);
        waiting = false;
        for (uint32_t i = 0; i < threads; i++) {
            if (lanes[i].state == AT_BARRIER) {
                lanes[i].state = RUNNABLE;
                waiting = true;
            }
        }
    }
}

void emulate_barrier(void) {
    pause_lane(AT_BARRIER);
}

void emulate_together(warp_instruction *instruction, void *mine) {
    lanes[emulated_self.thread].instruction = instruction;
    warp_operands[emulated_self.thread % LANES] = mine;
    pause_lane(AT_SHUFFLE);
}

typedef struct {
    uint32_t value, from_lane, received;
} shuffle_operands;

static void shuffle(void *const operands[LANES]) {
    for (uint32_t i = 0; i < LANES; i++) {
        shuffle_operands *to = operands[i];
        to->received = ((const shuffle_operands *)operands[to->from_lane])->value;
    }
}

uint32_t emulate_shuffle(uint32_t value, uint32_t from_lane) {
    shuffle_operands mine = {value, from_lane % LANES, 0};
    emulate_together(shuffle, &mine);
    return mine.received;
}

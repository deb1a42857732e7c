// A parallel loop on XLA's thread pool.
#pragma once

#include "call.h"

int64_t NumThreads(Call& call);

// How many tasks to cut `work` into, where a unit of work takes about a cycle.
int64_t NumTasks(Call& call, int64_t work, int64_t per_thread = 8);

// Runs body(context, 0) to body(context, tasks - 1), and returns when all have ended.
//
// The caller takes tasks too, and waits only for those that another thread is already running. So
// the loop ends even if the pool's threads are all busy, or are all waiting in calls like this.
void RunTasks(Call& call, int64_t tasks, void (*body)(void*, int64_t), void* context);

template <typename Body>
void Parallel(Call& call, int64_t tasks, Body body) {
  RunTasks(call, tasks, [](void* f, int64_t task) { (*static_cast<Body*>(f))(task); }, &body);
}

// One turn of waiting for another thread. `turns` counts them, from zero.
void Wait(int& turns);

// One custom call from XLA: its buffers, checked against each other, and its error.
//
// This uses XLA's C interface, so that the library needs no C++ run time.
#pragma once

#include <c_api.h>
#include <stdlib.h>

#include "simd.h"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

// The size of an axis. The first buffer that has it sets it, and later ones must agree.
struct Dim {
  int64_t size = -1;
  operator int64_t() const { return size; }
  bool Bind(int64_t found) {
    if (size < 0) size = found;
    return size == found && found <= INT32_MAX;
  }
};

class Call {
 public:
  explicit Call(XLA_FFI_CallFrame* given) : frame(given) {}

  // The next argument or result.
  template <typename T, typename... Dims>
  const T* In(Dims&... dims) {
    return Next<T>(frame->args.args, frame->args.size, args_, dims...);
  }
  template <typename T, typename... Dims>
  T* Out(Dims&... dims) {
    return Next<T>(frame->rets.rets, frame->rets.size, rets_, dims...);
  }

  // The next argument, which is a vector of `size` or else empty.
  template <typename T>
  const T* Optional(int64_t size) {
    Dim found;
    const T* data = In<T>(found);
    Require(found == 0 || found == size);
    return found > 0 ? data : nullptr;
  }

  // Any thread may report an error. Returns `holds`.
  bool Require(bool holds, const char* message = "topica's kernel got arrays that do not agree") {
    const char* none = nullptr;
    if (!holds) {
      __atomic_compare_exchange_n(&error_, &none, message, false, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED);
    }
    return holds;
  }
  const char* error() const { return __atomic_load_n(&error_, __ATOMIC_RELAXED); }

  XLA_FFI_CallFrame* const frame;

 private:
  static XLA_FFI_DataType TypeOf(float*) { return XLA_FFI_DataType_F32; }
  static XLA_FFI_DataType TypeOf(int32_t*) { return XLA_FFI_DataType_S32; }
  static XLA_FFI_DataType TypeOf(uint32_t*) { return XLA_FFI_DataType_U32; }

  template <typename T, typename... Dims>
  T* Next(void** buffers, int64_t size, int64_t& next, Dims&... dims) {
    if (!Require(next < size)) return nullptr;
    auto* buffer = static_cast<XLA_FFI_Buffer*>(buffers[next++]);
    auto* data = static_cast<T*>(buffer->data);
    [[maybe_unused]] const int64_t* found = buffer->dims;
    Require(buffer->dtype == TypeOf(data) && buffer->rank == sizeof...(dims) &&
            (dims.Bind(*found++) && ...));
    return data;
  }

  int64_t args_ = 0, rets_ = 0;
  const char* error_ = nullptr;
};

// A task's own zeroed memory. It is null if there is none to be had, and the call then fails.
template <typename T>
class Scratch {
 public:
  Scratch(Call& call, int64_t size) : memory_(calloc(size * sizeof(T) + kLine, 1)) {
    call.Require(memory_, "topica's kernel ran out of memory");
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { free(memory_); }
  operator T*() const { return (T*)(((uintptr_t)memory_ + kLine - 1) / kLine * kLine); }

 private:
  static constexpr size_t kLine = 64;
  void* memory_;
};

static inline XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame, void (*function)(Call&)) {
  // XLA asks for the interface's version as it registers a handler.
  for (auto* extension = frame->extension_start; extension; extension = extension->next) {
    if (extension->type == XLA_FFI_Extension_Metadata) {
      XLA_FFI_Metadata* metadata = ((XLA_FFI_Metadata_Extension*)extension)->metadata;
      metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                               XLA_FFI_API_MINOR};
      metadata->traits = 0;
      if (metadata->struct_size >= XLA_FFI_STRUCT_SIZE(XLA_FFI_Metadata, state_type_id)) {
        metadata->state_type_id = {0};
      }
      return nullptr;
    }
  }
  Call call(frame);
  if (call.Require(frame->stage == XLA_FFI_ExecutionStage_EXECUTE)) function(call);
  if (!call.error()) return nullptr;
  XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, call.error(),
                                     XLA_FFI_Error_Code_INVALID_ARGUMENT};
  return frame->api->XLA_FFI_Error_Create(&error);
}

#define HANDLER(symbol, function) \
  EXPORT XLA_FFI_Error* symbol(XLA_FFI_CallFrame* frame) { return Handle(frame, function); }

#pragma once

#include <exception>
#include <memory>
#include <utility>

namespace tensorwire {

/// Borrows this thread's spare `T`, so that its containers keep their capacity from one message to
/// the next. A nested use gets a new one. `T::reset()` lets go of the last message, and says
/// whether the object is small enough to keep.
template <class T>
class Recycled {
 public:
  Recycled()
      : slot_(slot()),
        object_(slot_.spare != nullptr ? std::exchange(slot_.spare, nullptr) : make()) {}
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;
  ~Recycled() {
    // An exception may have left its tables half changed.
    if (std::uncaught_exceptions() != 0) return;
    if ((*object_).reset() && slot_.spare == nullptr && !slot_.closed)
      slot_.spare = object_.release();
  }

  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

 private:
  // Trivially destructible, so that it may be used while the thread's other objects are destroyed.
  struct Slot {
    T* spare;
    bool closed;
  };

  static Slot& slot() {
    thread_local Slot slot{};
    return slot;
  }

  static T* make() {
    struct Closer {
      ~Closer() {
        delete std::exchange(slot().spare, nullptr);
        slot().closed = true;
      }
    };
    thread_local const Closer closer;
    return new T;
  }

  Slot& slot_;
  std::unique_ptr<T> object_;
};

}  // namespace tensorwire

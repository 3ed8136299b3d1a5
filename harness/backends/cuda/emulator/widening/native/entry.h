// Tells unrounded.py what each of a kernel's parameters points to.
#pragma once

namespace unrounded {

template <class T, class = void> constexpr Content POINTEE = PLAIN;
template <class T> constexpr Content POINTEE<T*> = content_of<T>();
template <class T>
constexpr Content POINTEE<T, std::enable_if_t<signature::Parameter<T>::rank != 0>> =
    POINTEE<decltype(T::data)>;

template <class T>
constexpr Content POINTEE<T, std::void_t<typename T::Viewed>> = content_of<typename T::Viewed>();

template <class... P> signature::Codes<POINTEE<P>...> pointees(void (*)(P...));

}  // namespace unrounded

// Torch's packed accessors, as an extension's device.h has them here.
template <class T> struct signature::Parameter<T, std::void_t<typename T::Viewed>> {
  static constexpr int code = Pointee<typename T::Viewed>::code + 100 * VIEW + 1000 * T::RANK;
};

#define UNROUNDED_ENTRY(...)                                                           \
  EMULATOR_ENTRY(__VA_ARGS__)                                                          \
  EMULATOR_EXPORT int emulator_pointees(int* codes) {                                  \
    return emulator::copy_codes(decltype(unrounded::pointees(&__VA_ARGS__))(), codes); \
  }

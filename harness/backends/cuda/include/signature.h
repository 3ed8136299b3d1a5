// Describes a kernel's parameters as integers, under NVRTC and g++ alike. signature.py decodes them.
#pragma once

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace signature {

enum TypeKind { OPAQUE, BOOL, SIGNED, UNSIGNED, FLOAT, BFLOAT, E4M3, E5M2 };
enum Form { VALUE, POINTER, VIEW };

template <TypeKind K, int Bytes> struct Is { static constexpr int code = K + 10 * Bytes; };
template <bool> struct Only;
template <> struct Only<true> { using type = void; };

template <class T, class = void> struct Element : Is<OPAQUE, 0> {};
template <class T> struct Element<T, typename Only<__is_enum(T)>::type> : Element<__underlying_type(T)> {};
template <> struct Element<bool> : Is<BOOL, 1> {};
template <> struct Element<char> : Is<SIGNED, 1> {};
template <> struct Element<signed char> : Is<SIGNED, 1> {};
template <> struct Element<short> : Is<SIGNED, 2> {};
template <> struct Element<int> : Is<SIGNED, 4> {};
template <> struct Element<long> : Is<SIGNED, sizeof(long)> {};
template <> struct Element<long long> : Is<SIGNED, 8> {};
template <> struct Element<unsigned char> : Is<UNSIGNED, 1> {};
template <> struct Element<unsigned short> : Is<UNSIGNED, 2> {};
template <> struct Element<unsigned> : Is<UNSIGNED, 4> {};
template <> struct Element<unsigned long> : Is<UNSIGNED, sizeof(long)> {};
template <> struct Element<unsigned long long> : Is<UNSIGNED, 8> {};
template <> struct Element<__half> : Is<FLOAT, 2> {};
template <> struct Element<float> : Is<FLOAT, 4> {};
template <> struct Element<double> : Is<FLOAT, 8> {};
template <> struct Element<__nv_bfloat16> : Is<BFLOAT, 2> {};
template <> struct Element<__nv_fp8_e4m3> : Is<E4M3, 1> {};
template <> struct Element<__nv_fp8_e5m2> : Is<E5M2, 1> {};

template <class T> struct Pointee : Element<T> {};
template <class T> struct Pointee<const T> : Pointee<T> {};
template <class T> struct Pointee<volatile T> : Pointee<T> {};
template <class T> struct Pointee<const volatile T> : Pointee<T> {};
template <> struct Pointee<char> : Is<OPAQUE, 0> {};
template <> struct Pointee<__half2> : Element<__half> {};
template <> struct Pointee<__nv_bfloat162> : Element<__nv_bfloat16> {};

template <class T, class = void> struct Parameter { static constexpr int code = Element<T>::code; };
template <class T> struct Parameter<T*> { static constexpr int code = Pointee<T>::code + 100 * POINTER; };

// struct { T* data; int64_t size[Rank], stride[Rank]; }
template <class T>
struct Parameter<T, typename Only<sizeof(T::data) == 8 && sizeof(T::size) == sizeof(T::stride) &&
                                  sizeof(T::size[0]) == 8 && sizeof(T) == 8 + 2 * sizeof(T::size)>::type> {
  // Apart from the test above, as g++ takes the offset of a method for an error.
  static constexpr bool is_view = offsetof(T, size) == 8 && offsetof(T, data) == 0;
  static constexpr int rank = sizeof(T::size) / 8;
  static constexpr int code = is_view * (Parameter<decltype(T::data)>::code % 100 + 100 * VIEW + 1000 * rank);
};

template <int... Each> struct Codes {};
template <class... P> Codes<Parameter<P>::code...> __device__ describe(void (*)(P...));

// Never launched: its mangled name spells out the codes.
template <class> __global__ void spell() {}

}  // namespace signature

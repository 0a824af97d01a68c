// Follows the kernels' source, and calls its entry point as cuLaunchKernel would.

template <typename First, typename Second, typename... Rest>
static void call(void (*kernel)(First, Second, Rest...), void* const* arguments) {
  kernel(*static_cast<First*>(arguments[0]), *static_cast<Second*>(arguments[1]),
         *static_cast<Rest*>(arguments[2])...);
}

template <typename... Arguments>
static unsigned size_of(void (*)(Arguments...), unsigned index) {
  const unsigned sizes[] = {sizeof(Arguments)...};
  return index < sizeof...(Arguments) ? sizes[index] : 0;
}

void run_thread(void* const* arguments) { call(strided_copy, arguments); }

extern "C" unsigned argument_size(unsigned index) { return size_of(strided_copy, index); }

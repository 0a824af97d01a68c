// A consumer's worker thread, as C++ libraries have them. If Python ends such a thread while it
// waits for the GIL, the unwinding reaches `noexcept` and aborts the process.
#include <chrono>
#include <cstdlib>
#include <thread>

static void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(200)); }

extern "C" void delete_soon(void (*deleter)(void*), void* managed) {
    std::thread([=]() noexcept { deleter(managed); }).detach();
    linger();
    std::atexit(linger);
}

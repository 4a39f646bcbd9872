#include "datasets/fetch/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <memory>

#include "base/error.h"

namespace trainbench {
namespace {

// Opened at run time: linked, libcurl and its thirty libraries would load at every start, and
// every image that only trains would need them.
class Curl {
 public:
  Curl() {
    for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
      if (library_ == nullptr) library_ = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
    if (library_ == nullptr) {
      throw RunError("no_libcurl", "downloading needs libcurl.so.4; install libcurl4");
    }
    find(init, "curl_easy_init");
    find(cleanup, "curl_easy_cleanup");
    find(set, "curl_easy_setopt");
    find(get, "curl_easy_getinfo");
    find(perform, "curl_easy_perform");
    find(describe, "curl_easy_strerror");
  }

  decltype(&curl_easy_init) init = nullptr;
  decltype(&curl_easy_cleanup) cleanup = nullptr;
  decltype(&curl_easy_setopt) set = nullptr;
  decltype(&curl_easy_getinfo) get = nullptr;
  decltype(&curl_easy_perform) perform = nullptr;
  decltype(&curl_easy_strerror) describe = nullptr;

 private:
  template <typename Function>
  void find(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(library_, name));
    if (function == nullptr) throw RunError("no_libcurl", "libcurl has no {}", name);
  }

  void* library_ = nullptr;
};

struct Transfer {
  const DownloadRequest& request;
  std::string contents;
};

size_t on_data(char* data, size_t /*one*/, size_t count, void* context) noexcept {
  auto& [request, contents] = *static_cast<Transfer*>(context);
  if (std::cmp_greater(contents.size() + count, request.max_bytes)) return 0;
  contents.append(data, count);
  return count;
}

int on_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) noexcept {
  static_cast<Transfer*>(context)->request.progress(done, total);
  return 0;
}

}  // namespace

Download download(const DownloadRequest& request) {
  static const Curl curl;
  const std::unique_ptr<CURL, decltype(curl.cleanup)> handle(curl.init(), curl.cleanup);
  if (!handle) throw RunError("no_libcurl", "libcurl could not start");
  const auto set = [&](CURLoption option, auto value) { curl.set(handle.get(), option, value); };
  Transfer transfer{request};
  std::array<char, CURL_ERROR_SIZE> message{};
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, request.user_agent.c_str());
  set(CURLOPT_ERRORBUFFER, message.data());
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_CONNECTTIMEOUT, long{request.stall_seconds});
  set(CURLOPT_LOW_SPEED_TIME, long{request.stall_seconds});
  set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  set(CURLOPT_MAXFILESIZE_LARGE, curl_off_t{request.max_bytes});
  set(CURLOPT_WRITEFUNCTION, on_data);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl.perform(handle.get());
  if (code == CURLE_OK) return {.contents = std::move(transfer.contents)};
  if (code == CURLE_HTTP_RETURNED_ERROR) {
    long status = 0;
    curl.get(handle.get(), CURLINFO_RESPONSE_CODE, &status);
    return {.failure = fmt::format("HTTP status {}", status),
            .is_transient = status >= 500 || status == 408 || status == 429};
  }
  if (code == CURLE_WRITE_ERROR || code == CURLE_FILESIZE_EXCEEDED) {
    return {.failure = fmt::format("larger than the limit of {} bytes", request.max_bytes)};
  }
  if (code == CURLE_PARTIAL_FILE) {
    return {.failure = fmt::format("cut off after {} bytes", transfer.contents.size()),
            .is_transient = true};
  }
  return {.failure = message[0] != '\0' ? message.data() : curl.describe(code),
          .is_transient = code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING};
}

}  // namespace trainbench

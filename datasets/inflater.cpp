#include "datasets/inflater.h"

#include <zlib.h>

#include <algorithm>

#include "base/error.h"

namespace trainbench {

Inflater::Inflater(std::string name, std::string_view contents)
    : name_(std::move(name)), rest_(contents) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  if (!contents.starts_with("\x1F\x8B")) return;
  stream_ = std::make_unique<z_stream>();
  if (inflateInit2(stream_.get(), kGzipWindowBits) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() {
  if (stream_) inflateEnd(stream_.get());
}

std::string Inflater::take(size_t count) {
  std::string bytes;
  if (!stream_) {
    bytes = rest_.substr(0, count);
    rest_.remove_prefix(bytes.size());
  }
  while (stream_ && !has_ended_ && bytes.size() < count) inflate_some(bytes, count);
  return bytes;
}

void Inflater::inflate_some(std::string& bytes, size_t count) {
  constexpr size_t kChunk = 1 << 20;
  const size_t before = bytes.size();
  bytes.resize(std::min(count, before + kChunk));
  stream_->next_in = reinterpret_cast<const Bytef*>(rest_.data());
  stream_->avail_in = std::min(rest_.size(), kChunk);
  stream_->next_out = reinterpret_cast<Bytef*>(&bytes[before]);
  stream_->avail_out = bytes.size() - before;
  const int status = inflate(stream_.get(), Z_NO_FLUSH);
  rest_.remove_prefix(reinterpret_cast<const char*>(stream_->next_in) - rest_.data());
  bytes.resize(bytes.size() - stream_->avail_out);
  if (status == Z_BUF_ERROR) throw InputError("{}: truncated: the gzip data stops short", name_);
  if (status != Z_OK && status != Z_STREAM_END) {
    throw InputError("{}: damaged gzip data: {}", name_,
                     stream_->msg ? stream_->msg : "unreadable");
  }
  // bgzip and others write several members in a row.
  has_ended_ = status == Z_STREAM_END && !rest_.starts_with("\x1F\x8B");
  if (status == Z_STREAM_END) inflateReset(stream_.get());
}

}  // namespace trainbench

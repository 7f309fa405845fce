#include "transport/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <mutex>

#include "core/fail.h"

namespace tensorwire::transport {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using boost::system::error_code;

// How much is encrypted ahead of the socket, and so goes in one system call.
constexpr size_t kOutboxBytes = size_t{256} << 10;

// A key may protect about 2^24 records, and OpenSSL neither counts them nor changes it. A change
// costs about as much as one record.
constexpr size_t kRecordsPerKey = 1024;

class TlsStream final : public Stream {
 public:
  TlsStream(Descriptor socket, ssl::context& context, ssl::stream_base::handshake_type role,
            const std::string& host)
      : Stream(std::move(socket)), role_(role), tls_(this, context) {
    if (host.empty()) return;
    X509_VERIFY_PARAM* checks = SSL_get0_param(tls_.native_handle());
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) == 0 &&
        X509_VERIFY_PARAM_set1_host(checks, host.data(), host.size()) == 0) {
      fail(ErrorCode::invalid_argument, "{} cannot be the name in a certificate", quote(host));
    }
  }

  // In TLS 1.3 a client finishes before its certificate is judged. So the listener then sends one
  // byte, and a client that is refused learns it while connecting.
  bool handshake(Needs& needs) override {
    std::byte welcome{1};
    iovec piece{&welcome, 1};
    if (!shaken_) {
      error_code result;
      shaken_ = !tls_.handshake(role_, result);
      check(result);
      if (shaken_ && role_ == ssl::stream_base::server) encrypt(piece);
    }
    if (!flush()) {
      needs.writable(socket());
      return false;
    }
    if (shaken_ && (role_ == ssl::stream_base::server || read({&piece, 1}) == 1)) return true;
    needs.readable(socket());
    return false;
  }

  size_t read(std::span<iovec> to) override {
    const std::scoped_lock lock(mutex_);
    // Only the first piece is filled: records are decrypted whole, and the rest of one is kept.
    const asio::mutable_buffer room(to[0].iov_base, to[0].iov_len);
    error_code result;
    const size_t size = tls_.read_some(room, result);
    check(result);
    return size;
  }

  size_t write(std::span<iovec> from) override {
    const std::scoped_lock lock(mutex_);
    if (!drain()) return 0;
    size_t total = 0;
    for (iovec piece : from) {
      piece.iov_len = std::min(piece.iov_len, kOutboxBytes - total);
      total += encrypt(piece);
    }
    drain();
    return total;
  }

  bool flush() override {
    const std::scoped_lock lock(mutex_);
    return drain();
  }

 private:
  // What Asio's TLS stream sits on. Writing always succeeds, because its blocking operations would
  // lose a record that was written in part.
  struct Layer {
    using lowest_layer_type = Layer;
    using executor_type = asio::io_context::executor_type;

    explicit Layer(TlsStream* owner) : stream(owner) {}
    Layer& lowest_layer() { return *this; }
    // For timers that only asynchronous operations use, so it never runs. Asio's system executor
    // would start two threads for each core, which take the program's signals.
    static executor_type get_executor() {
      static auto* const idle = new asio::io_context;
      return idle->get_executor();
    }

    size_t read_some(asio::mutable_buffer to, error_code& result) const {
      iovec piece{to.data(), to.size()};
      const size_t size = stream->Stream::read({&piece, 1});
      result = size == 0 ? asio::error::would_block : error_code();
      return size;
    }
    size_t write_some(asio::const_buffer from, error_code& result) const {
      stream->outbox_.append(static_cast<const char*>(from.data()), from.size());
      result = {};
      return from.size();
    }

    TlsStream* stream;
  };

  size_t encrypt(iovec piece) {
    for (asio::const_buffer rest(piece.iov_base, piece.iov_len); rest.size() != 0;) {
      if (++records_ % kRecordsPerKey == 0) {
        SSL_key_update(tls_.native_handle(), SSL_KEY_UPDATE_NOT_REQUESTED);
      }
      error_code result;
      rest += tls_.write_some(rest, result);
      if (result) refuse(result);
    }
    return piece.iov_len;
  }

  bool drain() {
    if (drained_ < outbox_.size()) {
      iovec rest{outbox_.data() + drained_, outbox_.size() - drained_};
      drained_ += Stream::write({&rest, 1});
      if (drained_ < outbox_.size()) return false;
    }
    outbox_.clear();
    drained_ = 0;
    return true;
  }

  void check(const error_code& result) {
    if (result && result != asio::error::would_block) refuse(result);
  }

  [[noreturn]] void refuse(const error_code& result) {
    if (result == asio::error::eof) fail_socket(EPIPE);
    // The alert tells the peer why, if the peer is still there.
    send(socket(), outbox_.data() + drained_, outbox_.size() - drained_,
         MSG_DONTWAIT | MSG_NOSIGNAL);
    const long verdict = SSL_get_verify_result(tls_.native_handle());
    if (verdict != X509_V_OK) {
      fail(ErrorCode::io, "TLS: the peer's certificate is refused: {}",
           X509_verify_cert_error_string(verdict));
    }
    fail(ErrorCode::io, "TLS: {}", result.message());
  }

  ssl::stream_base::handshake_type role_;
  bool shaken_ = false;
  std::mutex mutex_;
  std::string outbox_;
  size_t drained_ = 0;
  uint64_t records_ = 0;
  ssl::stream<Layer> tls_;
};

}  // namespace

struct Security::Context : ssl::context {
  explicit Context(const Tls& files) : ssl::context(tlsv13) {
    error_code result;
    const auto check = [&](const char* what, const std::string& path) {
      if (!result) return;
      if (access(path.c_str(), R_OK) != 0)
        fail_system(errno, fmt::format("read the {}", what), path);
      fail(ErrorCode::invalid_argument, "cannot use the {} {}: {}", what, quote(path),
           result.message());
    };
    // OpenSSL would otherwise ask for a key's password on the terminal.
    set_password_callback([](size_t, password_purpose) { return std::string(); });
    result = use_certificate_chain_file(files.certificate, result);
    check("TLS certificate", files.certificate);
    result = use_private_key_file(files.private_key, pem, result);
    check("TLS private key", files.private_key);
    // Loading compares the two only if they are of one algorithm.
    if (SSL_CTX_check_private_key(native_handle()) != 1) {
      ERR_clear_error();
      fail(ErrorCode::invalid_argument, "the TLS private key {} is not that of the certificate {}",
           quote(files.private_key), quote(files.certificate));
    }
    result = load_verify_file(files.authority, result);
    check("TLS authority", files.authority);
    set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
    // Sessions are never resumed.
    SSL_CTX_set_num_tickets(native_handle(), 0);
  }
};

Security::Security(const std::optional<Tls>& tls)
    : context_(tls ? std::make_shared<Context>(*tls) : nullptr) {}

std::unique_ptr<Stream> Security::serve(Descriptor socket) const {
  if (!context_) return std::make_unique<Stream>(std::move(socket));
  return std::make_unique<TlsStream>(std::move(socket), *context_, ssl::stream_base::server, "");
}

std::unique_ptr<Stream> Security::call(Descriptor socket, const std::string& host) const {
  if (!context_) return std::make_unique<Stream>(std::move(socket));
  return std::make_unique<TlsStream>(std::move(socket), *context_, ssl::stream_base::client, host);
}

}  // namespace tensorwire::transport

#include "model/policy/first_bytes.h"

#include <openssl/ssl.h>

#include "../../fuzz/messages.h"
#include "samples.h"

namespace carrel::fuzz {
namespace {

std::string hello_from_openssl() {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()),
                                                             SSL_CTX_free);
  const std::unique_ptr<SSL, void (*)(SSL*)> client(SSL_new(context.get()), SSL_free);
  BIO* sent = BIO_new(BIO_s_mem());
  SSL_set_bio(client.get(), BIO_new(BIO_s_mem()), sent);
  SSL_set_tlsext_host_name(client.get(), "api.test");
  const std::string protocols = counted(1, "h2") + counted(1, "http/1.1");
  SSL_set_alpn_protos(client.get(), reinterpret_cast<const uint8_t*>(protocols.data()),
                      static_cast<unsigned>(protocols.size()));
  SSL_connect(client.get());
  std::string bytes(BIO_ctrl_pending(sent), '\0');
  BIO_read(sent, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

TEST(FirstBytes, TellTheProtocol) {
  using enum Protocol;
  for (const auto& [bytes, want] : std::vector<std::pair<std::string, Protocol>>{
           {"", undecided},
           {"\x16", undecided},
           {"GET / HTTP/1.1", undecided},
           {hello_from_openssl(), tls},
           {"\x80\x2E\1\3\1", tls},
           {"\x15\3\3", tls},
           {"GET / HTTP/1.1\r\n", http1},
           {"\r\n\r\nPROPFIND /a HTTP/1.0\n", http1},
           {"get\t/  http/1.1 \r\n", http1},
           {"GET /" + std::string(70'000, 'a'), http1},
           {std::string(70'000, '\n'), http1},
           {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", http2},
           {"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n", other},
           {"*1\r\n$4\r\nPING\r\n", other},
           {big_endian(8, 4) + big_endian(80877103, 4), other}})
    EXPECT_EQ(protocol_of(bytes), want) << quote(bytes);
}

TEST(FirstBytes, OnlyUsualStartsAndGreetingsAreTakenForThem) {
  for (const char* start : {"G", "POST /a", "\x16", "PRI * H"})
    EXPECT_TRUE(is_usual_start(start)) << start;
  for (const char* start : {"GET key", "hello"}) EXPECT_FALSE(is_usual_start(start)) << start;
  const std::string settings = big_endian(6, 3) + "\4" + big_endian(0, 5);
  EXPECT_TRUE(is_http2_greeting(settings));
  EXPECT_FALSE(is_http2_greeting(settings.substr(0, 8)));
  EXPECT_FALSE(is_http2_greeting("220 mail.test ESMTP\r\n"));
}

TEST(Hellos, GiveTheirNameOnlyOnceWholeHoweverManyRecordsTheyTake) {
  const std::string message = hello_from_openssl().substr(5);
  for (const size_t record_size : {1, 2, 5, 100, 16384}) {
    const std::string bytes = tls_records(message, record_size);
    for (size_t size = 0; size < bytes.size(); size += 7)
      ASSERT_EQ(must(parse_client_hello(bytes.substr(0, size))), std::nullopt) << size;
    EXPECT_EQ(must(parse_client_hello(bytes + "\x17\3\3 early data")),
              (ClientHello{"api.test", {"h2", "http/1.1"}}));
  }
}

TEST(Hellos, MayHaveNoName) {
  for (const std::string& extensions : {std::string(), tls_extension(21, "padding")})
    EXPECT_EQ(must(parse_client_hello(tls_records(hello_message(extensions)))), ClientHello());
}

TEST(Hellos, AreRefusedIfServersCouldReadThemDifferently) {
  const std::string name = name_extension({"a.test"});
  const std::string good = hello_message(name);
  const auto with = [](const std::string& extensions) {
    return tls_records(hello_message(extensions));
  };
  for (const auto& [fault, bytes] : TextPairs{
           {"two names", with(name_extension({"a.test", "b.test"}))},
           {"two lists of names", with(name + name_extension({"b.test"}))},
           {"a name of another type", with(tls_extension(0, counted(2, "\1" + counted(2, "a"))))},
           {"an extension cut short", with(name.substr(0, name.size() - 1))},
           {"a second hello in the record", tls_records(good + good)},
           {"an empty record", "\x16\3\1" + counted(2, "") + tls_records(good)},
           {"an alert within", tls_records(good.substr(0, 9)) + "\x15\3\1" + counted(2, "\1\1")},
           {"a server's hello", tls_records("\2" + good.substr(1))},
           {"no end", tls_records("\1\xFF\xFF\xFF" + std::string(70'000, 'x'))}})
    EXPECT_THAT(outcome(parse_client_hello(bytes)), HasSubstr("protocol_error")) << fault;
}

}  // namespace
}  // namespace carrel::fuzz

// clang-format off
#include "support.h"
#include <rapidcheck/gtest.h>
// clang-format on
#include "frontends/e2b/connect.h"
#include "frontends/e2b/form.h"
#include "frontends/e2b/shapes.h"
#include "lib/base/timestamps.h"
#include "model/conversation/booking.h"

namespace carrel {
namespace {

using namespace frontends::e2b;

// At lengths that `cuts` decides.
std::vector<std::string_view> in_pieces(std::string_view bytes, const std::vector<uint8_t>& cuts) {
  std::vector<std::string_view> pieces;
  for (const uint8_t cut : cuts) {
    pieces.push_back(bytes.substr(0, cut % 40));
    bytes.remove_prefix(pieces.back().size());
  }
  pieces.push_back(bytes);
  return pieces;
}

Result<std::vector<NamedText>> files_in_form(std::string_view body,
                                             const std::vector<uint8_t>& cuts = {}) {
  std::vector<NamedText> files;
  const auto begin = [&](const std::string& name) {
    files.push_back({name});
    return Result<>();
  };
  const auto add = [&](std::string_view bytes) { files.back().value += bytes; };
  CARREL_TRY(FormReader reader,
             FormReader::for_type(R"(multipart/form-data; boundary="edge")", {begin, add}));
  for (const std::string_view piece : in_pieces(body, cuts)) CARREL_CHECK(reader.feed(piece));
  CARREL_CHECK(reader.finish());
  return files;
}

std::string form_part(std::string_view disposition, std::string_view content) {
  return concat("--edge\r\nContent-Disposition: form-data; ", disposition, "\r\n\r\n", content,
                "\r\n");
}

RC_GTEST_PROP(E2bForms, GiveTheSameFilesHoweverTheyAreCut,
              (const std::vector<std::string>& contents, const std::vector<uint8_t>& cuts)) {
  std::vector<NamedText> files;
  std::string body;
  for (const std::string& each : contents) {
    files.push_back({concat("dir/", files.size()), concat("\r\n--edg", each, "\r\n--edg")});
    RC_PRE(!files.back().value.contains("\r\n--edge"));
    body += form_part(concat(R"(name="file"; filename=")", files.back().name, "\""),
                      files.back().value);
  }
  body += "--edge--";
  RC_ASSERT(must(files_in_form(body, cuts)) == files);
  RC_ASSERT(!files_in_form(body.substr(0, *rc::gen::inRange<size_t>(0, body.size())), cuts));
}

TEST(E2bForms, KeepAWholePathAsTheName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(name="file"; filename="/a/b; name=c")", "/a/b; name=c"},
      {R"(filename="a%22b%0A%41"; name=file)", "a\"b\n%41"},
      {R"(name="file"; FileName="back\")", "back\\"},
      {R"(name="file")", ""}};
  for (const auto& [disposition, name] : cases)
    EXPECT_EQ(must(files_in_form(form_part(disposition, "x") + "--edge--\r\n")).at(0).name, name);
  EXPECT_THAT(outcome(files_in_form("--edge\r\n" + std::string(40'000, 'x'))), HasSubstr("32 KiB"));
}

RC_GTEST_PROP(E2bMessages, ArriveWholeHoweverTheyAreCut,
              (const std::vector<uint32_t>& numbers, const std::vector<uint8_t>& cuts)) {
  std::string bytes;
  for (const uint32_t each : numbers) bytes += envelope(concat("[", each, "]"));
  MessageReader reader;
  std::vector<uint32_t> read;
  for (const std::string_view piece : in_pieces(bytes, cuts)) {
    reader.feed(piece);
    while (const auto message = must(reader.next()))
      read.push_back(message->at(0).to_number<uint32_t>());
  }
  RC_ASSERT(read == numbers);
  RC_ASSERT(reader.finish().has_value());
}

TEST(E2bTimes, AreReadInEveryZone) {
  EXPECT_EQ(precise_time(1'000'000'000'050), "2001-09-09T01:46:40.050Z");
  for (const char* text : {"2001-09-09T01:46:40.050Z", "2001-09-09T03:46:40.050999+02:00",
                           "2001-09-08T20:16:40.05-05:30"})
    EXPECT_EQ(parse_time(text), 1'000'000'000'050) << text;
  for (const char* text : {"", "2001-09-09", "2001-09-09T01:46:40", "2001-09-09T01:46:40Zulu"})
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
}

Network allowing(std::string_view hosts) {
  Network network;
  for (const std::string_view each : split(hosts, ' '))
    network.allow.push_back(must(parse_host_rule(each)));
  return network;
}

Narrowing narrowing_of(std::string_view shut, std::string_view spared) {
  Narrowing narrowing;
  for (const std::string_view each : split(shut, ' ')) narrowing.shut.emplace_back(each);
  for (const std::string_view each : split(spared, ' ')) narrowing.spared.emplace_back(each);
  return narrowing;
}

bool gets_through(const Network& network, const Address& place, std::string_view address) {
  const IpAddress found = IpAddress::parse(address).value();
  return allows(network.allow, place) && may_connect(network, place, found, false) &&
         !is_shut(network, place, found);
}

TEST(Narrowing, ShutsAddressesUnlessTheyOrTheirHostsAreSpared) {
  struct Case {
    const char* shut;
    const char* spared;
    Address place;
    const char* address;
    bool is_open;
  };
  const std::vector<Case> cases{
      {"", "", {"a.example.com", 443}, "8.8.8.8", true},
      {"0.0.0.0/0", "", {"a.example.com", 443}, "8.8.8.8", false},
      {"0.0.0.0/0", "1.1.1.1", {"a.example.com", 443}, "2600::1", false},
      {"0.0.0.0/0", "*.example.com", {"a.example.com", 443}, "8.8.8.8", true},
      {"0.0.0.0/0", "*.example.com", {"example.org", 443}, "8.8.8.8", false},
      {"0.0.0.0/0", "*.example.com", {"db.example.com", 5432}, "8.8.8.8", true},
      {"0.0.0.0/0", "a.example.com", {"a.example.com", 5432}, "8.8.8.8", false},
      {"0.0.0.0/0", "a.example.com:443", {"a.example.com", 80}, "8.8.8.8", false},
      {"0.0.0.0/0", "8.8.8.0/24", {"a.example.com", 443}, "8.8.8.8", true},
      {"0.0.0.0/0", "8.8.8.0/29", {"a.example.com", 443}, "8.8.8.8", false},
      {"8.0.0.0/8", "", {"8.8.8.8", 443}, "8.8.8.8", false},
      {"8.0.0.0/8", "", {"a.example.com", 443}, "9.9.9.9", true},
      {"8.0.0.0/8", "a.example.com", {"a.example.com", 443}, "8.8.8.8", true},
      {"2600::/16", "", {"a.example.com", 443}, "2600::1", false},
      {"::/0", "", {"a.example.com", 443}, "2600::1", false},
      {"::/0", "", {"a.example.com", 443}, "8.8.8.8", true}};
  const Network environment = allowing("* db.example.com:5432");
  for (const auto& [shut, spared, place, address, is_open] : cases) {
    const Narrowing narrowing = narrowing_of(shut, spared);
    EXPECT_EQ(outcome(check_narrowing(narrowing, environment)), "ok");
    EXPECT_EQ(gets_through(narrowed(environment, narrowing), place, address), is_open)
        << shut << " but " << spared << ": " << place.text();
  }
  const Network partly = narrowed(environment, narrowing_of("8.0.0.0/8", ""));
  EXPECT_TRUE(is_shut(partly, {"only-the-proxy-knows.example", 443}, std::nullopt));
  for (const char* text : {"8.0.0.0/33", "::/129", "8.0.0.0/", "8.0.0/8", "/0"})
    EXPECT_FALSE(IpRange::parse(text)) << text;
}

RC_GTEST_PROP(Narrowing, NeverOpensWhatTheEnvironmentShuts, ()) {
  const auto some = [](std::initializer_list<std::string> all) {
    return join(
        *rc::gen::container<std::vector<std::string>>(3, rc::gen::elementOf(std::vector(all))),
        " ");
  };
  const std::initializer_list<std::string> hosts{
      "",         "*",      "*:22", "*.b.test", "a.b.test", "a.b.test:22", "localhost:80",
      "10.0.0.1", "8.8.8.8"};
  const Network environment = allowing(some(hosts));
  const Network network =
      narrowed(environment, narrowing_of(some({"", "0.0.0.0/0", "8.0.0.0/8"}),
                                         concat(some(hosts), " ", some({"", "10.0.0.0/8"}))));
  for (const char* host :
       {"a.b.test", "c.b.test", "other.test", "localhost", "10.0.0.1", "8.8.8.8"}) {
    for (const uint16_t port : {uint16_t{22}, uint16_t{80}}) {
      for (const char* address : {"8.8.8.8", "10.0.0.1", "127.0.0.1"})
        RC_ASSERT(!gets_through(network, {host, port}, address) ||
                  gets_through(environment, {host, port}, address));
    }
  }
}

TEST(Bookings, KeepTheWorstLossUntilItIsTold) {
  const NoticeText restart = restarted_because("it died");
  const Booking reset = after_loss({}, reset_because("someone asked"));
  EXPECT_THAT(after_loss({}, restart).untold_loss, HasSubstr("sandbox_restarted: "));
  EXPECT_EQ(after_loss(reset, restart).untold_loss, reset.untold_loss);
  EXPECT_EQ(after_loss({.state = Booking::State::stopped}, restart).untold_loss, "");
  EXPECT_TRUE(is_loss_of_files(
      after_loss({.state = Booking::State::stopped}, reset_because("it was idle")).untold_loss));

  const Booking shared{.holders = {{"told"}, {"away"}}};
  const Booking later = after_loss(
      after_telling(after_loss(shared, reset_because("someone asked")), "told"), restart);
  EXPECT_THAT(later.loss_for("told"), HasSubstr("sandbox_restarted: "));
  EXPECT_THAT(later.loss_for("away"), HasSubstr("sandbox_reset: "));
}

}  // namespace

}  // namespace carrel

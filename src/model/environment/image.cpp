#include "model/environment/image.h"

#include <sys/utsname.h>

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr std::string_view kAlgorithm = "sha256:";
constexpr std::string_view kLatest = "latest";
constexpr std::string_view kOfficial = "library/";

bool is_lower_or_digit(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
}

bool consists_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return is_lower_or_digit(letter) || punctuation.contains(letter);
  });
}

bool is_repository(std::string_view text) {
  return consists_of(text, "._-/") && !text.starts_with('/') && !text.ends_with('/') &&
         !text.contains("//") && std::ranges::all_of(split(text, '/'), [](std::string_view part) {
           return is_lower_or_digit(part.front()) && is_lower_or_digit(part.back());
         });
}

bool is_registry(std::string_view text) {
  const size_t host_end = text.starts_with('[') ? text.find(']') + 1 : text.find(':');
  const std::string_view host = text.substr(0, host_end);
  const std::string_view port = text.substr(host.size());
  if (!port.empty() && (port[0] != ':' || parse_unsigned(port.substr(1)).value_or(65536) > 65535))
    return false;
  if (host.starts_with('[')) return consists_of(host.substr(1, host.size() - 2), ":");
  return consists_of(host, ".-") && is_lower_or_digit(host.front());
}

}  // namespace

std::string ImageReference::name() const {
  std::string text = concat(registry, "/", repository);
  if (registry == kDockerHub) {
    const bool official =
        repository.starts_with(kOfficial) && std::ranges::count(repository, '/') == 1;
    const std::string first = repository.substr(0, repository.find('/'));
    if (official) {
      text = repository.substr(kOfficial.size());
    } else if (!first.contains('.') && first != "localhost") {
      text = repository;
    }
  }
  if (!digest.empty()) return concat(text, "@", digest);
  return tag == kLatest ? text : concat(text, ":", tag);
}

std::string own_platform() {
  utsname names{};
  ::uname(&names);
  const std::string_view machine = names.machine;
  if (machine == "x86_64") return "linux/amd64";
  return concat("linux/", machine == "aarch64" ? "arm64" : machine);
}

bool is_digest(std::string_view text) {
  return text.size() == kAlgorithm.size() + 64 && text.starts_with(kAlgorithm) &&
         text.find_first_not_of("0123456789abcdef", kAlgorithm.size()) == std::string_view::npos;
}

Result<ImageReference> parse_image_reference(std::string_view text) {
  const auto refuse = [whole = text](std::string_view cause) {
    return fail(Code::invalid_request, concat(quote(whole), " is not an image's name: ", cause),
                "write [REGISTRY/]NAME[:TAG] or NAME@sha256:DIGEST, such as python:3.13-slim");
  };
  if (text.size() > 400) return refuse("it is too long");
  if (text.contains("://")) return refuse("leave out the part up to ://");
  ImageReference reference{.registry = std::string(kDockerHub)};
  if (const size_t at = text.find('@'); at != std::string_view::npos) {
    reference.digest = text.substr(at + 1);
    if (!is_digest(reference.digest)) return refuse("a digest is sha256: and 64 hex digits");
    text = text.substr(0, at);
  }
  const std::string first = lower_case(text.substr(0, text.find('/')));
  if (first.size() < text.size() &&
      (first.find_first_of(".:") != std::string::npos || first == "localhost")) {
    if (!is_registry(first)) return refuse("what comes before the first / is no host");
    if (first != "index.docker.io") reference.registry = first;
    text.remove_prefix(first.size() + 1);
  }
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    reference.tag = text.substr(colon + 1);
    if (!consists_of(lower_case(reference.tag), "._-") || reference.tag.size() > 128 ||
        reference.tag[0] == '.' || reference.tag[0] == '-') {
      return refuse("a tag has up to 128 letters, digits, '.', '-' and '_'");
    }
    text = text.substr(0, colon);
  }
  if (!is_repository(text)) {
    return refuse("a name has lower-case letters and digits, with '.', '-', '_' or '/' between");
  }
  const bool official = reference.registry == kDockerHub && !text.contains('/');
  reference.repository = concat(official ? kOfficial : "", text);
  if (reference.tag.empty() && reference.digest.empty()) reference.tag = kLatest;
  return reference;
}

Result<std::string> new_image_name(std::string_view text) {
  CARREL_TRY(const ImageReference reference, parse_image_reference(text));
  if (reference.name() == kHostImage) {
    return fail(Code::invalid_request, "'host' is the built-in image, which cannot be replaced",
                "choose another name");
  }
  if (!reference.digest.empty() || text.starts_with(kAlgorithm)) {
    return fail(Code::invalid_request, "a digest comes from the content, and cannot be chosen",
                "give a name, and perhaps a tag");
  }
  return reference.name();
}

std::string short_digest(std::string_view digest) {
  return std::string(digest.substr(0, kAlgorithm.size() + 12));
}

}  // namespace carrel

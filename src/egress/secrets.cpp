#include "egress/secrets.h"

#include <fcntl.h>

#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/environment/secret_text.h"

namespace carrel {
namespace {

constexpr std::string_view kManageSecrets = "set, list or remove secrets";

Result<std::string> find_or_make_key(const std::string& file) {
  CARREL_TRY(std::string key, read_secret_key(file));
  if (!key.empty()) return key;
  key = random_bytes(kSealingKeyBytes);
  CARREL_CHECK(replace_file(file, to_hex(key) + "\n", 0600));
  // The key file's directory entry must reach the disk before anything that is sealed with the key.
  CARREL_TRY(const Fd folder, open_path(parent_of(file), O_RDONLY | O_DIRECTORY));
  if (::fsync(folder.get()) != 0) return fail_errno("write", file);
  return key;
}

std::unexpected<Error> lacks_shared_key() {
  return fail(
      Code::conflict, "the cluster has no key for secrets, which booked sandboxes need too",
      "make one with `openssl rand -hex 32`, and give that file to every node with --secret-key");
}

}  // namespace

Result<std::string> read_secret_key(const std::string& file) {
  if (!exists(file)) return "";
  CARREL_TRY(const std::string text, read_file(file, 4096));
  const auto key = from_hex(trim(text));
  if (key && key->size() == kSealingKeyBytes) return *key;
  return fail(Code::io_error, concat(quote(file), " does not hold a key"),
              "restore it from a backup; or remove it, and set each secret again");
}

Result<std::string> Secrets::derive(std::string_view name) const {
  CARREL_TRY(const std::string key, read_secret_key(key_file_));
  if (key.empty()) return lacks_shared_key();
  return to_hex(keyed_hash(key, name));
}

Task<Result<>> Secrets::open() {
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(const std::vector<db::SealedSecret> stored, co_await queries_.load_secrets());
  // The old entries keep their secrets masked until the new entries exist.
  const auto earlier = std::exchange(entries_, {});
  if (stored.empty()) co_return Result<>();
  // An unreadable key is not fatal: whatever needs no secret must still work.
  const std::string key = read_secret_key(key_file_).value_or("");
  for (const db::SealedSecret& each : stored) {
    const auto value = unseal(key, from_base64(each.sealed).value_or(""), each.name);
    if (!value)
      log_error(concat("the secret ", quote(each.name), " cannot be read with ", quote(key_file_)));
    entries_[each.name] = {value, each.updated_ms};
  }
  co_return Result<>();
}

Task<Result<>> Secrets::keep(std::string name, std::string value) {
  const Mask mask(value);
  const Mutex::Lock lock = co_await changing_.lock();
  if (is_shared_) CARREL_CO_CHECK(derive(name));
  const auto job = [&] { return find_or_make_key(key_file_); };
  CARREL_CO_TRY(const std::string key, co_await on_own_thread(&loop_, job));
  const db::SealedSecret sealed{name, to_base64(seal(key, value, name)), unix_milliseconds()};
  CARREL_CO_CHECK(co_await queries_.save_secret(sealed));
  entries_[name] = {std::move(value), sealed.updated_ms};
  co_return Result<>();
}

Task<Result<bool>> Secrets::replace(std::string name, std::string earlier, std::string value) {
  const Mutex::Lock lock = co_await changing_.lock();
  if (find_own(name) != earlier) co_return false;
  CARREL_CO_TRY(const std::string key, read_secret_key(key_file_));
  const int64_t earlier_ms = entries_.at(name).updated_ms;
  const db::SealedSecret sealed{name, to_base64(seal(key, value, name)),
                                std::max(unix_milliseconds(), earlier_ms + 1)};
  CARREL_CO_TRY(const bool is_replaced, co_await queries_.replace_secret(sealed, earlier_ms));
  if (is_replaced) entries_[name] = {std::move(value), sealed.updated_ms};
  co_return is_replaced;
}

Task<Result<SecretView>> Secrets::set(const Authority* who, std::string name, std::string value) {
  CARREL_CO_CHECK(require_admin(*who, kManageSecrets));
  CARREL_CO_CHECK(check_secret_name(name));
  if (value.ends_with('\n')) value.resize(value.size() - (value.ends_with("\r\n") ? 2 : 1));
  CARREL_CO_CHECK(check_secret_value(value));
  CARREL_CO_CHECK(co_await keep(name, std::move(value)));
  co_return SecretView{name, entries_.at(name).updated_ms};
}

Result<std::vector<SecretView>> Secrets::list(const Authority& who) const {
  CARREL_CHECK(require_admin(who, kManageSecrets));
  std::vector<SecretView> views;
  for (const auto& [name, entry] : entries_) {
    if (is_plain_name(name)) views.push_back({name, entry.updated_ms, entry.value.has_value()});
  }
  return views;
}

Task<Result<>> Secrets::remove(const Authority* who, std::string name) {
  CARREL_CO_CHECK(require_admin(*who, kManageSecrets));
  CARREL_CO_CHECK(check_secret_name(name));
  co_return co_await forget(std::move(name));
}

Task<Result<>> Secrets::forget(std::string name) {
  const Mutex::Lock lock = co_await changing_.lock();
  if (!entries_.contains(name))
    co_return fail(Code::not_found, concat("there is no secret ", quote(name)),
                   "`carrel secret ls` lists them");
  CARREL_CO_CHECK(co_await queries_.delete_secret(name));
  entries_.erase(name);
  co_return Result<>();
}

std::optional<std::string> Secrets::find_own(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second.value : std::nullopt;
}

std::optional<std::string> Secrets::find_own_key(const std::string& name) const {
  if (auto stored = find_own(name); stored || !is_shared_) return stored;
  const Result<std::string> derived = derive(name);
  return derived ? std::optional(*derived) : std::nullopt;
}

Task<Result<std::string>> Secrets::own_key(std::string name) {
  const Mutex::Lock lock = co_await making_key_.lock();
  if (auto stored = find_own(name)) co_return *stored;
  if (is_shared_) co_return derive(name);
  const std::string key = to_hex(random_bytes(kSealingKeyBytes));
  CARREL_CO_CHECK(co_await keep(name, key));
  co_return key;
}

Result<std::string> Secrets::expand_text(std::string_view text, std::string_view place,
                                         std::vector<std::string>* used) const {
  return expand_secrets(text, [&](const std::string& name) -> Result<std::string> {
    const auto value = find_own(name);
    if (value && used != nullptr) used->push_back(*value);
    if (value) return *value;
    return fail(Code::invalid_environment,
                entries_.contains(name)
                    ? concat(place, ": the key that sealed the secret ", quote(name), " is gone")
                    : concat(place, ": there is no secret ", quote(name)),
                concat("pipe its value into: carrel secret set ", name));
  });
}

Result<std::string> Secrets::expand_header(std::string_view text, std::string_view place,
                                           std::vector<std::string>* used) const {
  return expand_secrets(text, [&](const std::string& name) -> Result<std::string> {
    CARREL_TRY(std::string value, expand_text(concat("${secret:", name, "}"), place, used));
    if (!has_control_character(value)) return value;
    return fail(Code::invalid_environment,
                concat(place, ": the secret ", quote(name),
                       " has a line break or a control character, which no header can hold"),
                concat("pipe its value into: carrel secret set ", name));
  });
}

Result<std::string> Secrets::expand(const Injection& injection,
                                    std::vector<std::string>* used) const {
  if (injection.is_literal) return injection.value;
  return expand_header(injection.value, "network.inject", used);
}

void Secrets::add_masks(const Templates& settings, std::vector<Mask>& masks) const {
  std::vector<std::string> used;
  for (const auto& [name, text] : settings) std::ignore = expand_text(text, "", &used);
  for (const std::string& value : used) {
    if (const Mask mask(value); std::ranges::count(masks, mask) == 0) masks.push_back(mask);
  }
}

Result<> Secrets::check(const ToolSettings& tools) const {
  CARREL_CHECK(expand_header(tools.store.token, "bundle_store.token"));
  for (const ToolServer& server : tools.servers) {
    const std::string place = "tools.mcp." + server.key;
    for (const auto& [name, value] : server.variables) CARREL_CHECK(expand_text(value, place));
    for (const auto& [name, value] : server.endpoint.headers)
      CARREL_CHECK(expand_header(value, place));
  }
  for (const DeclaredTool& tool : tools.tools) {
    for (const auto& [name, value] : tool.endpoint.headers)
      CARREL_CHECK(expand_header(value, "tools.http." + tool.name));
  }
  return {};
}

Result<> Secrets::check(const Network& network) const {
  for (const Injection& injection : network.inject) CARREL_CHECK(expand(injection));
  return {};
}

}  // namespace carrel

#include <gmock/gmock.h>

#include "model/changes/git_settings.h"
#include "model/changes/sensitive.h"
#include "model/policy/mounts.h"
#include "overlays/bases.h"
#include "overlays/layer_delta.h"

namespace carrel {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

overlays::ListedEntry listed_file(uint64_t changed) {
  return {{S_IFREG | 0644, changed, 1, changed}};
}
overlays::ListedEntry listed_folder(bool is_opaque = false) {
  return {{S_IFDIR | 0755, 2, 0, 1}, is_opaque};
}

TEST(LayerDelta, HoldsWhatChangedAndTheFoldersOnItsWay) {
  const overlays::Listing earlier{{"a", listed_folder()},
                                  {"a/gone", listed_file(1)},
                                  {"a/kept", listed_file(1)},
                                  {"b", listed_folder()},
                                  {"b/edited", listed_file(1)}};
  overlays::Listing later = earlier;
  EXPECT_TRUE(delta_between(earlier, later).empty());
  later.erase("a/gone");
  later["b/edited"] = listed_file(2);
  const overlays::LayerDelta delta = delta_between(earlier, later);
  EXPECT_THAT(delta.copied, ElementsAre("a", "b", "b/edited"));
  EXPECT_THAT(delta.removed, ElementsAre(Pair("a", ElementsAre("gone"))));
  EXPECT_THAT(delta.opaque, IsEmpty());
}

TEST(LayerDelta, CopiesAReplacedFolderWhole) {
  const overlays::Listing earlier{
      {"a", listed_folder()}, {"a/gone", listed_file(1)}, {"a/same", listed_file(1)}};
  const overlays::LayerDelta delta =
      delta_between(earlier, {{"a", listed_folder(true)}, {"a/same", listed_file(1)}});
  EXPECT_THAT(delta.copied, ElementsAre("a", "a/same"));
  EXPECT_THAT(delta.opaque, ElementsAre("a"));
  EXPECT_THAT(delta.removed, IsEmpty());
}

TEST(LayerDelta, RemovesAFolderWithOneWhiteout) {
  const overlays::LayerDelta delta =
      overlays::delta_between({{"a", listed_folder()}, {"a/b", listed_file(1)}}, {});
  EXPECT_THAT(delta.removed, ElementsAre(Pair("", ElementsAre("a"))));
}

TEST(StoredOverlays, KeepAnyName) {
  const std::string name = " 1 two\n\xff";
  const overlays::Listing listing{{name, listed_folder(true)}, {"b", listed_file(7)}};
  EXPECT_EQ(overlays::parse_listing(format_listing(listing)), listing);
  EXPECT_EQ(overlays::parse_listing("1 2 x 4 0 name"), std::nullopt);
  const overlays::Bases bases{{name, {listed_file(7).entry, false, true}}};
  const std::string text = format_bases(bases);
  EXPECT_EQ(overlays::parse_bases(text), bases);
  for (size_t size = 0; size + 1 < text.size(); ++size)
    EXPECT_EQ(overlays::parse_bases(text.substr(0, size)), std::nullopt) << size;
}

TEST(SensitiveFiles, AreFoundAtAnyDepthAndInAnyCase) {
  for (const auto& [path, part] :
       std::map<std::string_view, std::string_view>{{".envrc", ".envrc"},
                                                    {"app/.VSCode/tasks.json", "app/.VSCode"},
                                                    {".husky/pre-commit", ".husky"},
                                                    {"a.code-workspace", "a.code-workspace"},
                                                    {"src/envrc", ""},
                                                    {"Makefile", ""}})
    EXPECT_EQ(sensitive_part(path).value_or(""), part) << path;
}

TEST(SensitiveFiles, IncludeLinksThatLeadOut) {
  for (const char* target : {"/etc/passwd", "../../out", "../.git/hooks"})
    EXPECT_TRUE(leads_out("a/link", target)) << target;
  for (const char* target : {"b", "../b", "./b/c"})
    EXPECT_FALSE(leads_out("a/link", target)) << target;
}

TEST(GitSettings, AreCarriedOnlyIfTheyRunNothing) {
  using Rows = std::vector<std::pair<const char*, const char*>>;
  for (const auto& [key, value] : Rows{{"user.name", "Dev"},
                                       {"branch.a.b.remote", "origin"},
                                       {"remote.up.url", "git@app.test:a/b"},
                                       {"remote.up.url", "https://app.test/a"}})
    EXPECT_TRUE(is_carried_git_setting(key, value)) << key << " " << value;
  for (const auto& [key, value] : Rows{{"core.fsmonitor", "x"},
                                       {"alias.s", "status"},
                                       {"user.name", "a\n[core]"},
                                       {"branch.a.remote", "./here"},
                                       {"remote.up.url", "ext::sh"},
                                       {"remote.up.url", "../here"},
                                       {"remote.up.url", "ssh://-oProxyCommand=x"},
                                       {"remote.up.uploadpack", "x"}})
    EXPECT_FALSE(is_carried_git_setting(key, value)) << key << " " << value;
}

TEST(OpenedMounts, KeepGitShut) {
  const auto shut = [](std::vector<std::string> openings) {
    return git_paths_kept_shut({.openings = std::move(openings)});
  };
  EXPECT_THAT(shut({}), IsEmpty());
  EXPECT_THAT(shut({""}), ElementsAre(".git"));
  EXPECT_THAT(shut({".git/config"}), ElementsAre(".git/hooks", ".git/commondir"));
}

}  // namespace
}  // namespace carrel

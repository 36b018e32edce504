#pragma once

#include "programs/content/work.h"

// One function for each call in protocol/content_calls.h, tree_calls.h and change_calls.h.
namespace carrel::content {

Result<Image> perform(Work& work, const wire::PullImage& call);
Result<Image> perform(Work& work, const wire::ImportImage& call);
Result<Image> perform(Work& work, const wire::CommitImage& call);
Result<Image> perform(Work& work, const wire::CopyFiles& call);
Result<Image> perform(Work& work, const wire::CommitStep& call);
Result<Image> perform(Work& work, const wire::FinishImage& call);
Result<Image> perform(Work& work, const wire::CopyDisk& call);
Result<Image> perform(Work& work, const wire::ShareDisk& call);
Result<Image> perform(Work& work, const wire::TakeOverLayers& call);
Result<Image> perform(Work& work, const wire::UnshareHardLinks& call);
Result<Image> perform(Work& work, const wire::CopyNpmIndex& call);

Result<wire::StoredBundle> perform(Work& work, const wire::UnpackContext& call);
Result<wire::StoredBundle> perform(Work& work, const wire::ExportImage& call);
Result<wire::StoredBundle> perform(Work& work, const wire::AddBundle& call);
Result<wire::StoredBundle> perform(Work& work, const wire::CheckBundle& call);
Result<wire::StoredBundle> perform(Work& work, const wire::PackBundle& call);
Result<wire::StoredBundle> perform(Work& work, const wire::ArchiveTree& call);
Result<wire::StoredBundle> perform(Work& work, const wire::RestoreTree& call);
Result<wire::StoredBundle> perform(Work& work, const wire::WriteBackup& call);
Result<wire::StoredBundle> perform(Work& work, const wire::PutObject& call);
Result<wire::StoredBundle> perform(Work& work, const wire::DeleteObject& call);

Result<wire::Answered> perform(Work& work, const wire::ChangesCall& call);
Result<wire::Answered> perform(Work& work, const wire::SurveyGit& call);
Result<wire::Answered> perform(Work& work, const wire::MeasureFolders& call);
Result<wire::Answered> perform(Work& work, const wire::DrawScreen& call);

// Both paths are absolute. Leaves nothing if it fails.
Result<wire::Answered> unpack_backup(const HostIds& ids, const std::string& file,
                                     const std::string& folder);

Result<wire::MadeSignature> sign_with(const std::string& key_file, bool may_make,
                                      std::string_view message);

}  // namespace carrel::content

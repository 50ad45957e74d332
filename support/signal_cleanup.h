#pragma once

// Removes temporary files when a signal terminates the process.

#include <string>

namespace shapejit {

// Installs handlers for the terminating signals that are not ignored. For programs only, since a library must not take
// over its host's signals. Call it on the main thread: only that thread's files are removed.
void InstallSignalCleanup();

// `name` is unique, is relative to `directory_fd`, and need not exist yet. Both do nothing on any thread but the one
// that called InstallSignalCleanup.
void RegisterTemporaryFile(int directory_fd, const std::string& name);
void UnregisterTemporaryFile(const std::string& name);

}  // namespace shapejit

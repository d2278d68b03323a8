CREATE TABLE projects (id TEXT PRIMARY KEY, path TEXT NOT NULL UNIQUE, name TEXT NOT NULL) STRICT;

-- What has a history: tasks, memory, the checkpoint and the last AGENTS.md that was seen. Values are JSON.
CREATE TABLE entries (
  project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
  kind TEXT NOT NULL,
  key TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (project, kind, key)
) STRICT;

CREATE TABLE commits (
  project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
  number INTEGER NOT NULL,
  hash TEXT NOT NULL,
  message TEXT NOT NULL,
  -- The issuer and subject. Empty for a change that no tool of the notes made.
  author TEXT NOT NULL,
  modified_by TEXT NOT NULL,
  created_at TEXT NOT NULL,
  PRIMARY KEY (project, number)
) STRICT;

-- What an entry held before a commit; NULL if it did not exist.
CREATE TABLE earlier (
  project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
  number INTEGER NOT NULL,
  kind TEXT NOT NULL,
  key TEXT NOT NULL,
  value TEXT,
  PRIMARY KEY (project, number, kind, key)
) STRICT;

-- What expires: scratchpads and subagents' runs. Values are JSON.
CREATE TABLE transient (
  project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
  kind TEXT NOT NULL,
  id TEXT NOT NULL,
  changed_unix INTEGER NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (project, kind, id)
) STRICT;

CREATE TABLE documents (
  id TEXT PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
  -- JSON.
  about TEXT NOT NULL
) STRICT;

CREATE TABLE originals (document TEXT PRIMARY KEY REFERENCES documents ON DELETE CASCADE, contents BLOB NOT NULL) STRICT;

CREATE TABLE pages (
  document TEXT NOT NULL REFERENCES documents ON DELETE CASCADE,
  number INTEGER NOT NULL,
  -- Whether the PDF itself has next to no text here.
  is_scanned INTEGER NOT NULL,
  has_ocr INTEGER NOT NULL DEFAULT 0,
  text TEXT NOT NULL,
  PRIMARY KEY (document, number)
) STRICT;

"""Per-session state: settings, uploads, job results and lesson drafts. This package renders nothing."""
